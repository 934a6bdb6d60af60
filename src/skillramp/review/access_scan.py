"""Finds the network, variable and file access in Python source, without running it."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

_NETWORK = (
    *("aiohttp", "boto3", "ftplib", "grpc", "http.client", "httpx", "imaplib", "paramiko"),
    *("poplib", "requests", "smtplib", "urllib.request", "urllib3", "websocket", "websockets"),
    *("socket.socket", "socket.create_connection", "socket.getaddrinfo", "socket.gethostbyname"),
    *("asyncio.open_connection", "xmlrpc.client"),
)
_PATH_MAKERS = {"Path", "PurePath", "str", "join", "abspath", "realpath", "normpath", "expanduser"}
_PATH_METHODS = {"resolve", "absolute", "expanduser", "joinpath", "with_suffix", "with_name"}
_WRITE_METHODS = {"write_text", "write_bytes", "mkdir", "unlink", "rmdir", "touch", "rename"}
_FILE_METHODS = {*_WRITE_METHODS, "read_text", "read_bytes", "iterdir", "glob", "rglob", "open"}
_READERS = {
    *("open", "io.open", "codecs.open", "gzip.open", "os.listdir", "os.scandir", "os.walk"),
    *("glob.glob", "sqlite3.connect", "pandas.read_csv", "pandas.read_excel", "PIL.Image.open"),
}
_COPIERS = {"shutil.copy", "shutil.copy2", "shutil.copyfile", "shutil.copytree"}
_WRITERS = {
    *("os.remove", "os.unlink", "os.rename", "os.replace", "os.mkdir", "os.makedirs", "os.rmdir"),
    *("shutil.move", "shutil.rmtree"),
}
_ALWAYS_THERE = ("/tmp", "/dev/", "/proc/self", "/usr/")
_READS_ENV = ("os.getenv", *(f"os.environ.{m}" for m in ("get", "items", "values", "copy", "pop")))
_RUNS_PROGRAM = ("subprocess.", "os.system", "os.popen")
_DOWNLOADER = re.compile(r"""[\[f]?['"](curl|wget|ssh|scp)['" ]""")


class FoundAccess(NamedTuple):
    kind: Literal["network", "env", "read", "write"]
    line: int
    what: str  # completes "the code ..."
    variable: str | None = None


def parse_python(source: bytes) -> ast.Module:
    """Returns an empty module for source that does not parse: the skill's tests report that."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def uses(source: bytes, parameters: Collection[str]) -> list[FoundAccess]:
    try:
        return sorted(_Reader(parse_python(source), parameters).uses(), key=lambda use: use.line)
    except (ValueError, RecursionError):
        return []


class _Reader:
    def __init__(self, tree: ast.AST, parameters: Collection[str]) -> None:
        self._nodes = list(ast.walk(tree))
        # A parameter called file_name is a name in the scratch folder, and not a path.
        self._parameters = {name for name in parameters if "name" not in name}
        self._imported: dict[str, str] = {}
        self._modules: set[str] = set()  # a list called `requests` is not the library
        self._outside: set[str] = set()  # variables that hold a path outside the skill
        for node in self._nodes:
            self._learn(node)

    def _learn(self, node: ast.AST) -> None:
        match node:
            case ast.Import(names=names):
                self._imported |= {each.asname: each.name for each in names if each.asname}
                self._modules |= {each.name.partition(".")[0] for each in names}
            case ast.ImportFrom(module=str(module), names=names, level=0):
                self._imported |= {e.asname or e.name: f"{module}.{e.name}" for e in names}
                self._modules.add(module.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() if node.decorator_list:
                self._outside |= self._parameters & {each.arg for each in node.args.args}
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if self._is_outside(value):
                self._outside.add(name)

    def uses(self) -> Iterator[FoundAccess]:
        for node in self._nodes:
            match node:
                case ast.Subscript(ctx=ast.Load()) if self._dotted(node.value) == "os.environ":
                    yield _variable(node.lineno, [node.slice])
                case ast.Import() | ast.ImportFrom():
                    yield from _network_imports(node)
                case ast.Call():
                    yield from self._call(node, self._dotted(node.func))

    def _call(self, call: ast.Call, name: str) -> Iterator[FoundAccess]:
        is_imported = name.partition(".")[0] in self._modules
        if is_imported and _is_network(name):
            yield FoundAccess("network", call.lineno, f"uses the network through {name}")
        elif name.startswith(_RUNS_PROGRAM) and call.args:
            if program := _DOWNLOADER.match(ast.unparse(call.args[0])):
                yield FoundAccess("network", call.lineno, f"uses the network through {program[1]}")
        elif name in _READS_ENV or (name == "dict" and self._has_environment(call)):
            yield _variable(call.lineno, call.args)
        elif name in _READERS | _WRITERS | _COPIERS:
            for index, path in enumerate(call.args[:2]):
                writes = name in _WRITERS or (name in _COPIERS and index == 1)
                yield from self._file(call, path, writes or _opens_to_write(call, name, 1))
        elif isinstance(method := call.func, ast.Attribute) and method.attr in _FILE_METHODS:
            writes = method.attr in _WRITE_METHODS or _opens_to_write(call, method.attr, 0)
            yield from self._file(call, method.value, writes)

    def _file(self, call: ast.Call, path: ast.expr, writes: bool) -> Iterator[FoundAccess]:
        if self._is_outside(path):
            what = f"{'writes' if writes else 'reads'} the host's files at {ast.unparse(path):.80}"
            yield FoundAccess("write" if writes else "read", call.lineno, what)

    def _is_outside(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=str(text)):
                return text.startswith(("/", "~")) and not text.startswith(_ALWAYS_THERE)
            case ast.Name(id=name):
                return name in self._outside
            case (
                ast.Subscript(slice=ast.Constant(value=name))
                | ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=name), *_])
            ):
                return name in self._parameters
            case ast.BinOp(left=first) | ast.JoinedStr(values=[first, *_]):
                return self._is_outside(first)
            case ast.FormattedValue(value=inner):
                return self._is_outside(inner)
            case ast.Call(args=[first, *_]) if (
                self._dotted(node.func).split(".")[-1] in _PATH_MAKERS
            ):
                return self._is_outside(first)
            case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in _PATH_METHODS:
                return self._is_outside(inner)
        return isinstance(node, ast.Call) and self._dotted(node.func) == "pathlib.Path.home"

    def _dotted(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._imported.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    def _has_environment(self, call: ast.Call) -> bool:
        return "os.environ" in map(self._dotted, call.args)


def _network_imports(node: ast.Import | ast.ImportFrom) -> Iterator[FoundAccess]:
    prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
    for name in (prefix + each.name for each in node.names):
        if _is_network(name):
            yield FoundAccess("network", node.lineno, f"uses the network through {name}")


def _is_network(name: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in _NETWORK)


def _variable(line: int, args: list[ast.expr]) -> FoundAccess:
    match args:
        case [ast.Constant(value=str(name)), *_]:
            return FoundAccess("env", line, f"reads the variable {name}", name)
    return FoundAccess("env", line, "reads environment variables")


def _opens_to_write(call: ast.Call, name: str, position: int) -> bool:
    modes = call.args[position : position + 1] + [k.value for k in call.keywords if k.arg == "mode"]
    written = "".join(str(mode.value) for mode in modes if isinstance(mode, ast.Constant))
    return name.endswith("open") and any(letter in written for letter in "wax+")
