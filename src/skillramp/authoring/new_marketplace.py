"""Writes the starter files that make a folder a marketplace, for `skillramp init`.

The engine is the copy of skillramp that the marketplace's workflows install, at one commit.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from skillramp.core import distribution
from skillramp.core.errors import InvalidFile, SkillrampError
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_text
from skillramp.core.settings import SETTINGS_FILE, settings_on_disk
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.worktree import read_worktree
from skillramp.repository import codeowners, forges
from skillramp.repository.forges import GITHUB, Forge, forge_of
from skillramp.repository.git import GitError, Repository, without_credentials
from skillramp.review.policy import POLICY_FILE

PAGES_FILE = ".github/workflows/pages.yml"
PLAN_FILE = "rollout/defaults.yaml"

_TEMPLATES = resources.files("skillramp.authoring") / "templates"
_IGNORED = (".skillramp/", "__pycache__/")
_EDITED_FORMATS = ("cases", "catalog", "evals", "plan", "policy", "routing_cases", "skill")
# The address goes into a workflow, so it may hold nothing that YAML or GitHub would act on.
_ENGINE_ADDRESS = re.compile(
    r"(?P<url>(https?|ssh|git|file)://([\w.%:~+-]+@)?[\w.:-]*/[\w.%~+/-]+)(@(?P<ref>\w[\w./+-]*))?"
)
_SCP = re.compile(r"^([\w.-]+@[\w.-]+):/?")
_COMMIT = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")


@dataclass(frozen=True)
class Engine:
    url: str = ""
    ref: str = ""
    warning: str = ""

    @property
    def requirement(self) -> str:
        return f"git+{self.url}@{self.ref}" if self.url and self.ref else ""


def create(root: Path, engine: str, forge: Forge, *, pages: bool = False) -> dict[str, bool]:
    """Writes the files that `root` lacks. Returns, for each path, whether it was written."""
    files = starter_files(engine, forge)
    if pages:
        files[PAGES_FILE] = _fill(forges.TEMPLATES / "github/pages.yml", engine=engine)
    files[forge.codeowners_file] = _codeowners(root, forge, "").encode()
    written = {path: not _exists(root, path) for path in files}
    root.mkdir(parents=True, exist_ok=True)
    if not (root / ".git").exists():
        with Repository(root) as git:
            git.run("init", "--quiet", "--initial-branch=main")
    write_files(root, {path: content for path, content in files.items() if written[path]})
    return written | {".gitignore": _update_gitignore(root / ".gitignore")}


def starter_files(engine: str, forge: Forge = GITHUB) -> dict[str, bytes]:
    templates = {
        "README.md": _TEMPLATES / "README.md",
        SETTINGS_FILE: _TEMPLATES / "catalog.yaml",
        POLICY_FILE: _TEMPLATES / "policy.yaml",
        "review/routing_cases.yaml": _TEMPLATES / "routing_cases.yaml",
        PLAN_FILE: _TEMPLATES / "plan.yaml",
        **{path: forges.TEMPLATES / name for path, name in forge.templates.items()},
    }
    values = {
        "engine": engine,
        "install": engine or "git+https://HOST/ORG/skillramp.git",
        "forge": forge.name,
        "codeowners": forge.codeowners_file,
        "workflow": forge.workflow_file,
    }
    files = {path: _fill(template, **values) for path, template in templates.items()}
    if forge is not GITHUB:
        files[SETTINGS_FILE] += f"forge: {forge.name}       # for the site's links\n".encode()
    files["skills/.gitkeep"] = b""
    files[".gitattributes"] = b"# A release is the bytes that were reviewed.\nskills/** -text\n"
    files[".vscode/settings.json"] = editor_settings(".schemas")
    for name in _EDITED_FORMATS:
        files[f".schemas/{name}.json"] = (validation.SCHEMAS / f"{name}.json").read_bytes()
    return files


def editor_settings(folder: str) -> bytes:
    """Returns VS Code settings that map each marketplace file to its schema in `folder`."""
    # A schema's title is the path of the files that it describes.
    globs = {
        f"./{folder}/{name}.json": "**/" + validation.schema(name)["title"]
        for name in _EDITED_FORMATS
    }
    settings = {
        "yaml.schemas": {url: glob for url, glob in globs.items() if glob.endswith(".yaml")},
        "json.schemas": [
            {"url": url, "fileMatch": [glob]}
            for url, glob in globs.items()
            if glob.endswith(".json")
        ],
    }
    return json.dumps(settings, indent=2).encode() + b"\n"


def update_codeowners(root: Path, forge: Forge) -> bool:
    """Regenerates CODEOWNERS from the manifests, and returns whether the file changed."""
    # A skill that does not load would silently lose its line in CODEOWNERS.
    if broken := read_worktree(root).broken.values():
        raise InvalidFile(*(problem for error in broken for problem in error.problems))
    file = root / forge.codeowners_file
    before = read_text(file.read_bytes(), forge.codeowners_file) if file.exists() else ""
    after = _codeowners(root, forge, before)
    write_files(root, {forge.codeowners_file: after.encode()})
    return after != before


def current_forge(root: Path) -> Forge:
    return forge_of(settings_on_disk(root).forge, lambda path: (root / path).exists())


def choose_engine(given: str | None, cwd: Path) -> Engine:
    """Pins `given`, a Git URL or folder with an optional `@REF`, or else this copy's source."""
    if given is None:
        own = _installed_engine()
        if own.requirement and not own.url.startswith("file:"):
            return own
        example = f"git+https://HOST/YOUR-COPY/skillramp.git@{own.ref or 'COMMIT'}"
        return Engine(warning=f"is empty, and the workflow fails until you set it to {example}")
    engine = _parse_engine(
        (cwd / given).resolve().as_uri() if given and (cwd / given).is_dir() else given
    )
    if engine is None:
        raise SkillrampError(
            f"--engine {without_credentials(given)!r} is not a Git URL, such as "
            "https://HOST/ORG/skillramp.git, perhaps followed by @COMMIT or @TAG"
        )
    if _COMMIT.fullmatch(engine.ref):
        return engine
    if commit := _remote_commit(engine, cwd):
        return Engine(engine.url, commit)
    ref = engine.ref or _installed_engine().ref or "HEAD"
    return Engine(engine.url, ref, f"ends in @{ref}, which {engine.url} did not confirm: check it")


def _fill(template: Traversable, **values: str) -> bytes:
    text = template.read_text(encoding="utf-8")
    for name, value in values.items():
        text = text.replace(f"<{name}>", value)
    return text.encode()


def _codeowners(root: Path, forge: Forge, before: str) -> str:
    owners = {each.folder: each.manifest.owner for each in read_worktree(root).packages.values()}
    return codeowners.refresh(before, settings_on_disk(root), owners, forge)


def _exists(root: Path, path: str) -> bool:
    """Returns whether `path` exists. Raises `NotADirectoryError` if a parent is a file."""
    try:
        (root / path).lstat()
    except FileNotFoundError:
        return False
    return True


def _update_gitignore(file: Path) -> bool:
    """Appends to .gitignore, even an existing one, so that the database is never committed."""
    before = file.read_bytes() if file.exists() else b""
    missing = "".join(f"{line}\n" for line in _IGNORED if line.encode() not in before.split())
    if missing:
        with file.open("a") as opened:
            opened.write(missing if before[-1:] in (b"", b"\n") else f"\n{missing}")
    return bool(missing)


def _parse_engine(address: str) -> Engine | None:
    found = _ENGINE_ADDRESS.fullmatch(_SCP.sub(r"ssh://\1/", address.strip().removeprefix("git+")))
    if found is None:
        return None
    url = found["url"] if found["url"].startswith("ssh:") else without_credentials(found["url"])
    return Engine(url, found["ref"] or "")


def _remote_commit(engine: Engine, cwd: Path) -> str | None:
    ref = engine.ref or "HEAD"
    with suppress(GitError), Repository(cwd) as git:
        # An annotated tag is listed twice, and its commit comes last.
        words = git.run("ls-remote", "--", engine.url, ref, f"{ref}^{{}}", timeout_s=10).split()
        commits = dict(zip(words[1::2], words[::2], strict=True))
        for name in (f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref):
            if name.encode() in commits:
                return commits[name.encode()].decode()
    return None


def _installed_engine() -> Engine:
    """Returns the source that pip or uv recorded for this copy, or a local clone's `origin`."""
    record = json.loads(distribution.installed().read_text("direct_url.json") or "{}")
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id", "")
    folder = Path(url2pathname(urlsplit(url).path))
    if url.startswith("file:") and (folder / ".git").exists():
        with Repository(folder) as git:
            url = git.ask("remote", "get-url", "origin") or ""
            # A commit that was never pushed is of no use to a workflow.
            commit = commit or git.ask("merge-base", "HEAD", "@{upstream}") or git.resolve("HEAD")
    return Engine((_parse_engine(url) or Engine()).url, commit or "")
