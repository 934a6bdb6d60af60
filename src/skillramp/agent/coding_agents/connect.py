"""Connects a coding agent to skillramp, and disconnects it: its hooks and its followed skills."""

import json
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from skillramp.agent.coding_agents.check_in import Refresh, news_for, shown_address
from skillramp.agent.coding_agents.connection import Connection, TimeBudget
from skillramp.agent.coding_agents.reports import send_reports
from skillramp.agent.coding_agents.state import editing, new_session
from skillramp.agent.coding_agents.workspace import FollowList, Workspace, connected_in
from skillramp.agent.credentials import Credentials, credentials_for, find_credentials
from skillramp.agent.folders.folder import Folder
from skillramp.agent.folders.project import Project
from skillramp.agent.folders.report import FolderReport, FolderRow, advice_about, describe_change
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import InvalidFile, NotFound, Refused, SkillrampError
from skillramp.core.formats.documents import read_json
from skillramp.core.protocol.coding_agents import CheckInResult
from skillramp.core.skill.names import folder_name, key
from skillramp.core.user_folders import cache_entry, config_root

_WAIT_S = 30
_DOWNLOAD_S = 300

# What to write to each file. None removes the file.
_Changes = dict[Path, bytes | None]


def connect(workspace: Workspace, names: Sequence[str]) -> FolderReport:
    """Registers the hooks, adds the names to the followed skills, and places their folders."""
    project = workspace.project
    for name in names:
        _check_name(workspace, name)
    if workspace.skills_dir.exists() and not workspace.skills_dir.is_dir():
        raise Refused(f"{project.show(workspace.skills_dir)} is not a folder: move it away")
    changes, catalog = _with_hooks(workspace, True), catalog_of(project)
    # The project may have a list that names no catalog, and skills that came from one.
    with editing(workspace) as state:
        earlier = credentials_for(state.catalog) if state.entries else None
    credentials = credentials_for(catalog) if catalog else earlier or find_credentials()
    catalog = catalog or (shown_address(credentials.url) if credentials else "")
    entries = workspace.follow_list().entries + _checked_names(credentials, names)
    by_key = {key(entry): entry for entry in entries}
    changes |= _with_list(workspace, FollowList([by_key[k] for k in sorted(by_key)], catalog))
    _save(project, changes)
    warnings = list(_add_user_hooks(workspace))
    report = _update_folders(workspace, credentials)
    if credentials is None:
        warnings.append(f"you are not logged in yet: run `skillramp login {catalog or 'URL'}`.")
    folders = {workspace.skills_dir / folder_name(row.name): row.name for row in report.skills}
    report.warnings += warnings + advice_about(folders, project.root)
    return report


def disconnect(workspace: Workspace, names: Sequence[str]) -> FolderReport:
    """Stops following the named skills and sets. With no name, it removes the hooks too."""
    agent, project = workspace
    user = Workspace(agent, Project.of_user())
    with editing(workspace) as state:
        state.read_settings(workspace)
    credentials = credentials_for(state.catalog)
    if names:
        listed = workspace.follow_list()
        entries = {key(entry): entry for entry in listed.entries}
        for name in {key(name): name for name in names}.values():
            if entries.pop(key(name), None) is None:
                raise NotFound(_why_not_listed(workspace, name))
        _save(project, _with_list(workspace, listed._replace(entries=list(entries.values()))))
    else:
        changes = _with_list(workspace, None)
        _save(project, changes if project.is_global else changes | _with_hooks(workspace, False))
        is_needed = user.follow_file.exists() or projects_needing_user_hooks(workspace)
        if (project.is_global or agent.needs_user_hooks) and not is_needed:
            _save(user.project, _with_hooks(user, False))
    report = _update_folders(workspace, credentials)
    if not workspace.is_connected:
        with editing(workspace) as state:
            state.forget_catalog(workspace)
    folders = workspace.skills_dir, workspace.skills_dir.parent, workspace.settings_file.parent
    for folder in (*folders, workspace.config_dir):
        with suppress(OSError):
            folder.rmdir()
    return report


def catalog_of(project: Project) -> str:
    """Returns the address of the catalog that a project belongs to, or ""."""
    return next(filter(None, (each.follow_list().catalog for each in connected_in(project))), "")


def projects_needing_user_hooks(workspace: Workspace) -> list[Path]:
    """Returns the projects that are still connected to this agent on this machine."""
    links = (config_root() / "connected" / workspace.agent.name).glob("*")
    roots = (link.readlink() for link in links if link.is_symlink())
    return sorted(r for r in roots if Workspace(workspace.agent, Project(r)).follow_file.exists())


def _add_user_hooks(workspace: Workspace) -> Iterator[str]:
    """Registers the hooks for sessions that start in a subfolder. Yields a warning if it cannot."""
    agent, project = workspace
    if project.is_global or not agent.needs_user_hooks:
        return
    link = config_root() / "connected" / agent.name / cache_entry("", str(project.root)).name
    try:
        user = Workspace(agent, Project.of_user())
        # They run in every project, also in those that have nothing to do with skillramp.
        _save(user.project, _with_hooks(user, True, advises=False))
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(project.root)
    except (OSError, InvalidFile) as error:
        yield f"a session that starts in a subfolder will get no update or recall: {error}"


def _check_name(workspace: Workspace, name: str) -> None:
    project, folder = workspace.project, Folder(workspace.skills_dir / folder_name(name))
    if not re.fullmatch(r"@?[\w-]{1,64}", name):
        raise SkillrampError(
            f"{name!r:.100} is not a skill's name or @SET. A followed skill has no version: "
            "to choose one, use `skillramp install NAME@VERSION`"
        )
    if not name.startswith("@") and not folder.marker and folder.files():
        raise Refused(
            f"{project.show(folder.path)} already exists. If it is locked, run "
            f"{project.install_command(f'--remove {name}')} first; otherwise move it away"
        )


def _checked_names(credentials: Credentials | None, names: Sequence[str]) -> list[str]:
    """Returns the names as the catalog spells them. If it cannot be asked, they are taken as is."""
    if not (credentials and names):
        return list(names)
    with Connection(credentials, TimeBudget(_WAIT_S)) as catalog:
        if (answer := catalog.post("check-in", {"follow": list(names)})) is None:
            return list(names)
    result = msgspec.convert(answer, CheckInResult)
    for name in names:
        if name not in result.resolved:
            what = f"set named {name[1:]!r}" if name.startswith("@") else f"skill named {name!r}"
            raise NotFound(f"there is no {what}, or none that this token may see")
        if name in result.skills and result.skills[name].state == "experimental":
            raise Refused(f"{name} is L1. To try it, run `skillramp install {name}@VERSION`")
    return [result.skills[name].name if name in result.skills else name for name in names]


def _why_not_listed(workspace: Workspace, name: str) -> str:
    with editing(workspace) as state:
        resolved = state.answer["resolved"] if state.answer else {}
    through = [entry for entry, names in resolved.items() if key(name) in map(key, names)]
    shown = workspace.project.show(workspace.follow_file)
    if listed := [entry for entry in through if entry in workspace.follow_list().entries]:
        return f"{name} comes with {' and '.join(listed)} in {shown}: remove that instead"
    return f"{name} is not followed in {shown}"


def _with_list(workspace: Workspace, listed: FollowList | None) -> _Changes:
    data: dict[str, Any] = {}
    if listed:
        data = ({"catalog": listed.catalog} if listed.catalog else {}) | {"follow": listed.entries}
    return _with_json(workspace.follow_file, data)


def _with_hooks(workspace: Workspace, is_wanted: bool, advises: bool = True) -> _Changes:
    agent, file = workspace.agent, workspace.settings_file
    if (text := agent.own_hooks_file()) is not None:
        return {file: text.encode() if is_wanted else None}
    settings = _read_settings(workspace)
    if is_wanted:
        agent.add_hooks(settings, advises)
    else:
        agent.remove_hooks(settings)
    return {} if settings == _read_settings(workspace) else _with_json(file, settings)


def _with_json(file: Path, data: dict[str, Any]) -> _Changes:
    """A file with nothing left in it is removed."""
    return {file: _in_same_style(data, file) if data or file.is_symlink() else None}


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


def _save(project: Project, changes: _Changes) -> None:
    """Writes all the files or none."""
    with Staging() as staging:
        for file, content in changes.items():
            if not project.may_write(file):
                raise Refused(f"{project.show(file)} is a link that leads out of this project")
            target = file.resolve()  # settings are often a link into a repository of dotfiles
            new = staging.beside(target) / "new"
            if content is not None:
                new.write_bytes(content)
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
    report, refresh = FolderReport(), Refresh(workspace, None)
    with editing(workspace) as state:
        state.survey(workspace)
        before, listener = dict(state.held), new_session(time.time(), heard=state.serial)
    if credentials:
        with Connection(credentials, TimeBudget(_WAIT_S)) as catalog:
            refresh.run(catalog, _DOWNLOAD_S)
            send_reports(workspace, catalog)
    else:
        refresh.run(None)
    with editing(workspace) as state:
        news, wanted = news_for(listener, state, workspace), state.wanted()
    report.warnings += dict.fromkeys(news.for_user + refresh.notices)
    report.notes += filter(None, (describe_change(*each) for each in refresh.arrived.items()))
    for folder, held in (before | state.held).items():
        if held["followed"] and (folder in wanted or folder not in state.held):
            shown = workspace.project.show(Path(held["path"]))
            now = "following" if folder in state.held else "removed"
            report.skills.append(FolderRow(held["name"], held["version"], "*", shown, now))
    if credentials and credentials.token and not state.may_report:
        report.warnings.append("this token's role is not `agent`, so no use is reported.")
    return report
