"""Connects a coding agent to skillramp, and disconnects it: its hooks and its followed skills."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.check_in import TimedCatalog, refresh, send_reports
from skillramp.agent.coding_agents.probe import TimeBudget
from skillramp.agent.coding_agents.state import editing
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.credentials import Credentials
from skillramp.agent.folders.folder import Folder
from skillramp.agent.folders.follow import remove_unfollowed
from skillramp.agent.folders.report import FolderReport, FolderRow, advice_about
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import InvalidFile, NotFound, Refused, SkillrampError
from skillramp.core.formats.documents import read_json
from skillramp.core.protocol.coding_agents import CheckIn
from skillramp.core.skill.agent_skill import folder_name
from skillramp.core.skill.names import key

_WAIT_S = 30
_DOWNLOAD_S = 300


def connect(
    workspace: Workspace, credentials: Credentials | None, names: Sequence[str]
) -> FolderReport:
    """Registers the hooks, adds the names to the followed skills, and places their folders."""
    project = workspace.project
    for name in names:
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise SkillrampError(
                f"{name!r:.100} is not a skill's name. A followed skill has no version: "
                "to choose one, use `skillramp install NAME@VERSION`"
            )
        folder = Folder(workspace.skills_dir / folder_name(name))
        if folder.files() and not folder.marker:
            raise Refused(
                f"{project.show(folder.path)} already exists. If it is locked, run "
                f"{project.install_command(f'--remove {name}')} first; otherwise move it away"
            )
    workspace.agent.add_hooks(settings := _read_settings(workspace))
    follow = {key(n): n for n in workspace.followed_names() + _checked_names(credentials, names)}
    _save(workspace, settings, [follow[name] for name in sorted(follow)])
    report = _update_folders(workspace, credentials)
    if credentials is None:
        report.warnings.append("no catalog is chosen yet: run `skillramp login URL`.")
    folders = [workspace.skills_dir / folder_name(name) for name in follow]
    report.warnings += advice_about(folders, project.root)
    return report


def disconnect(
    workspace: Workspace, credentials: Credentials | None, names: Sequence[str]
) -> FolderReport:
    """Stops following the named skills. With no name, it removes the hooks too."""
    settings = _read_settings(workspace)
    if names:
        follow = {key(name): name for name in workspace.followed_names()}
        for name in dict.fromkeys(map(key, names)):
            if follow.pop(name, None) is None:
                shown = workspace.project.show(workspace.follow_file)
                raise NotFound(f"{name} is not followed in {shown}")
        _save(workspace, settings, list(follow.values()))
    else:
        workspace.agent.remove_hooks(settings)
        _save(workspace, settings, None)
    report = _update_folders(workspace, credentials)
    if not names:
        with editing(workspace) as state:
            state.sessions = {}  # their end will not be reported any more
    for folder in (workspace.skills_dir, workspace.skills_dir.parent, workspace.config_dir):
        with suppress(OSError):
            folder.rmdir()
    return report


def _read_settings(workspace: Workspace) -> dict[str, Any]:
    file = workspace.settings_file
    if not file.exists() or not file.read_bytes().strip():
        return {}
    document = read_json(file.read_bytes(), workspace.project.show(file))
    if not workspace.agent.can_hold_hooks(document.data):
        message = f"these are not settings with hooks as {workspace.agent.title} reads them"
        help = 'write them as {"hooks": {"EVENT": [{"hooks": [...]}]}}'
        raise InvalidFile(document.problem(("hooks",), message, help))
    return dict(document.data)


def _checked_names(credentials: Credentials | None, names: Sequence[str]) -> list[str]:
    """Returns the names as the catalog spells them. If it cannot be asked, they are taken as is."""
    if not (credentials and names):
        return list(names)
    with TimedCatalog(credentials, TimeBudget(_WAIT_S)) as catalog:
        if (result := catalog.check_in(CheckIn(list(names)))) is None:
            return list(names)
    for name in names:
        if name not in result.skills:
            raise NotFound(f"there is no skill named {name!r}, or none that this token may see")
        if result.skills[name].state == "experimental":
            raise Refused(f"{name} is L1. To try it, run `skillramp install {name}@VERSION`")
    return [result.skills[name].name for name in names]


def _save(workspace: Workspace, settings: dict[str, Any], follow: list[str] | None) -> None:
    """Writes both files or neither. A file with nothing left in it is removed."""
    changed = {workspace.follow_file: {} if follow is None else {"follow": follow}}
    if settings != _read_settings(workspace):
        changed[workspace.settings_file] = settings
    with Staging() as staging:
        for file, data in changed.items():
            if not workspace.project.may_write(file):
                shown = workspace.project.show(file)
                raise Refused(f"{shown} is a link that leads out of this project")
            target = file.resolve()  # settings are often a link into a repository of dotfiles
            new = staging.beside(target) / "new"
            if data or file.is_symlink():
                new.write_bytes(_in_same_style(data, target))
                if target.exists():
                    shutil.copymode(target, new)
            staging.replace(target, new)


def _in_same_style(data: dict[str, Any], file: Path) -> bytes:
    """Keeps a file's indentation and line endings, so that its diff shows only the hooks."""
    before = file.read_bytes() if file.exists() else b""
    indent = re.search(rb'^([ \t]+)"', before, re.MULTILINE)
    text = json.dumps(data, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()


def _update_folders(workspace: Workspace, credentials: Credentials | None) -> FolderReport:
    report, project = FolderReport(), workspace.project
    with editing(workspace) as state:
        before = dict(state.held)
        if credentials is None:
            state.survey(workspace)
            report.warnings += remove_unfollowed(project, workspace.skills_dir, state.follow)
    if credentials:
        with TimedCatalog(credentials, TimeBudget(_WAIT_S)) as catalog:
            report.warnings += refresh(workspace, catalog, _DOWNLOAD_S)
            send_reports(workspace, catalog)
    with editing(workspace) as state:
        for folder, held in (before | state.held).items():
            path, now = Path(held["path"]), "following" if folder in state.held else "removed"
            if held["followed"] and (folder in state.held or not path.exists()):
                row = FolderRow(held["name"], held["version"], "*", project.show(path), now)
                report.skills.append(row)
        if credentials and credentials.token and not state.may_report:
            report.warnings.append("this token's role is not `agent`, so no use is reported.")
    return report
