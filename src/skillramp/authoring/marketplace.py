"""Writes the starter files that make a folder a marketplace."""

import json
from importlib import resources
from pathlib import Path

from skillramp.errors import InvalidFile
from skillramp.forge import codeowners
from skillramp.formats import validation
from skillramp.formats.documents import read_text
from skillramp.package.archive import write_files
from skillramp.package.worktree import read_worktree
from skillramp.releases.git import Repository
from skillramp.review.policy import POLICY_FILE
from skillramp.snapshot.settings import SETTINGS_FILE, settings_on_disk

WORKFLOW_FILE = ".github/workflows/review.yml"
PAGES_FILE = ".github/workflows/pages.yml"
PLAN_FILE = "rollout/defaults.yaml"

_TEMPLATES = resources.files("skillramp.authoring") / "templates"
_IGNORED = (".skillramp/", "__pycache__/")
_EDITED_FORMATS = ("cases", "catalog", "plan", "policy", "routing_cases", "skill")


def create(
    root: Path, engine: str, *, low_traffic: bool = False, pages: bool = False
) -> dict[str, bool]:
    """Writes the files that `root` lacks. Returns, for each path, whether it was written."""
    files = starter_files(engine, low_traffic=low_traffic)
    if pages:
        files[PAGES_FILE] = _template("pages.yml", engine)
    files[codeowners.CODEOWNERS_FILE] = _codeowners(root, "").encode()
    written = {path: not _exists(root, path) for path in files}
    root.mkdir(parents=True, exist_ok=True)
    if not (root / ".git").exists():
        with Repository(root) as git:
            git.run("init", "--quiet", "--initial-branch=main")
    write_files(root, {path: content for path, content in files.items() if written[path]})
    return written | {".gitignore": _update_gitignore(root / ".gitignore")}


def starter_files(engine: str, *, low_traffic: bool = False) -> dict[str, bytes]:
    templates = {
        "README.md": "README.md",
        SETTINGS_FILE: "catalog.yaml",
        POLICY_FILE: "policy.yaml",
        "review/routing_cases.yaml": "routing_cases.yaml",
        PLAN_FILE: "plan_low_traffic.yaml" if low_traffic else "plan.yaml",
        WORKFLOW_FILE: "review.yml",
        ".github/pull_request_template.md": "pull_request_template.md",
    }
    files = {path: _template(name, engine) for path, name in templates.items()}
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


def update_codeowners(root: Path) -> bool:
    """Regenerates CODEOWNERS from the manifests, and returns whether the file changed."""
    # A skill that does not load would silently lose its line in CODEOWNERS.
    if broken := read_worktree(root).broken.values():
        raise InvalidFile(*(problem for error in broken for problem in error.problems))
    file = root / codeowners.CODEOWNERS_FILE
    before = read_text(file.read_bytes(), codeowners.CODEOWNERS_FILE) if file.exists() else ""
    after = _codeowners(root, before)
    write_files(root, {codeowners.CODEOWNERS_FILE: after.encode()})
    return after != before


def _template(name: str, engine: str) -> bytes:
    return (_TEMPLATES / name).read_bytes().replace(b"<engine>", engine.encode())


def _codeowners(root: Path, before: str) -> str:
    owners = {each.folder: each.manifest.owner for each in read_worktree(root).packages.values()}
    return codeowners.refresh(before, settings_on_disk(root), owners)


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
