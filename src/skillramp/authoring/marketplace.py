"""Writes the starter files that make a folder a marketplace."""

import json
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

from skillramp.errors import InvalidFile
from skillramp.forge import codeowners, hosts
from skillramp.forge.hosts import GITHUB, Forge, forge_of
from skillramp.formats import validation
from skillramp.formats.documents import read_text
from skillramp.package.archive import write_files
from skillramp.package.worktree import read_worktree
from skillramp.releases.git import Repository
from skillramp.review.policy import POLICY_FILE
from skillramp.snapshot.settings import SETTINGS_FILE, settings_on_disk

PAGES_FILE = ".github/workflows/pages.yml"
PLAN_FILE = "rollout/defaults.yaml"

_TEMPLATES = resources.files("skillramp.authoring") / "templates"
_IGNORED = (".skillramp/", "__pycache__/")
_EDITED_FORMATS = ("cases", "catalog", "evals", "plan", "policy", "routing_cases", "skill")


def current_forge(root: Path) -> Forge:
    return forge_of(settings_on_disk(root).forge, lambda path: (root / path).exists())


def create(
    root: Path, engine: str, forge: Forge, *, low_traffic: bool = False, pages: bool = False
) -> dict[str, bool]:
    """Writes the files that `root` lacks. Returns, for each path, whether it was written."""
    files = starter_files(engine, forge, low_traffic=low_traffic)
    if pages:
        files[PAGES_FILE] = _fill(hosts.TEMPLATES / "github/pages.yml", engine=engine)
    files[forge.codeowners_file] = _codeowners(root, forge, "").encode()
    written = {path: not _exists(root, path) for path in files}
    root.mkdir(parents=True, exist_ok=True)
    if not (root / ".git").exists():
        with Repository(root) as git:
            git.run("init", "--quiet", "--initial-branch=main")
    write_files(root, {path: content for path, content in files.items() if written[path]})
    return written | {".gitignore": _update_gitignore(root / ".gitignore")}


def starter_files(
    engine: str, forge: Forge = GITHUB, *, low_traffic: bool = False
) -> dict[str, bytes]:
    templates = {
        "README.md": _TEMPLATES / "README.md",
        SETTINGS_FILE: _TEMPLATES / "catalog.yaml",
        POLICY_FILE: _TEMPLATES / "policy.yaml",
        "review/routing_cases.yaml": _TEMPLATES / "routing_cases.yaml",
        PLAN_FILE: _TEMPLATES / ("plan_low_traffic.yaml" if low_traffic else "plan.yaml"),
        **{path: hosts.TEMPLATES / name for path, name in forge.templates.items()},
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
