"""Adds skillramp's hooks to a coding agent's settings, and takes them out again."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import CodingAgent, text_at, value_at
from skillramp.agent.coding_agents.hook import sync
from skillramp.agent.coding_agents.hook.catalog import Catalog
from skillramp.agent.coding_agents.hook.deadline import TimeBudget
from skillramp.agent.coding_agents.hook.placement import remove_unfollowed
from skillramp.agent.coding_agents.hook.reports import send_reports
from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.agent.coding_agents.hook.settings import read_follow_file
from skillramp.agent.coding_agents.hook.state import Held, editing
from skillramp.agent.credentials import Credentials
from skillramp.agent.folders import advice
from skillramp.agent.folders.edits import list_files
from skillramp.agent.folders.followed import is_followed
from skillramp.agent.folders.project import InstalledFolder, InstallReport
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import InvalidFile, NotFound, Refused, SkillrampError
from skillramp.core.formats.documents import read_json
from skillramp.core.skill.agent_skill import folder_name
from skillramp.core.skill.names import key

_WAIT_S = 30
_DOWNLOAD_S = 300
_HOOK_TIMEOUT_S = {"SessionStart": 20, "UserPromptSubmit": 20, "SessionEnd": 3}
_NOT_INSTALLED = (
    "skillramp is not installed, or is too old, so the skills that it manages here are missing. "
    "Install it, then run: skillramp login URL"
)


def connect(scope: Scope, credentials: Credentials | None, names: Sequence[str]) -> InstallReport:
    """Registers the hooks, adds the names to the followed skills, and places their folders."""
    for name in names:
        if not re.fullmatch(r"[\w-]{1,64}", name):
            raise SkillrampError(
                f"{name!r:.100} is not a skill's name. A followed skill has no version: "
                "to choose one, use `skillramp install NAME@VERSION`"
            )
        path = scope.skills_dir / folder_name(name)
        if list_files(path) and not is_followed(path):
            raise Refused(
                f"{scope.show(path)} already exists. If it is locked, run `skillramp install "
                f"--remove {name}{' --global' * scope.is_global}` first; otherwise move it away"
            )
    settings = _read_settings(scope)
    for event in scope.agent.hooks:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        if not any(map(_has_our_handler, groups)):
            groups.append(_hook_group(scope.agent, event))
    follow = {key(name): name for name in read_follow_file(scope, scope.follow_file)}
    follow |= {key(name): name for name in _checked_names(credentials, names)}
    _save(scope, settings, [follow[name] for name in sorted(follow)])
    report = _update_folders(scope, credentials)
    if credentials is None:
        report.warnings.append("no catalog is chosen yet: run `skillramp login URL`.")
    folders = [scope.skills_dir / folder_name(name) for name in follow]
    report.warnings += advice.about_folders(folders, scope.root)
    return report


def disconnect(
    scope: Scope, credentials: Credentials | None, names: Sequence[str]
) -> InstallReport:
    """Stops following the named skills. With no name, it removes the hooks too."""
    settings = _read_settings(scope)
    if names:
        follow = {key(name): name for name in read_follow_file(scope, scope.follow_file)}
        for name in dict.fromkeys(map(key, names)):
            if follow.pop(name, None) is None:
                raise NotFound(f"{name} is not followed in {scope.show(scope.follow_file)}")
        _save(scope, settings, list(follow.values()))
    else:
        _save(scope, _without_our_hooks(settings), None)
    report = _update_folders(scope, credentials)
    if not names:
        with editing(scope) as state:
            state.sessions = {}  # their end will not be reported any more
    for folder in (scope.skills_dir, scope.skills_dir.parent, scope.config_dir):
        with suppress(OSError):
            folder.rmdir()
    return report


def _hook_group(agent: CodingAgent, event: str) -> dict[str, Any]:
    """The command succeeds even without skillramp, because exit code 2 would block the agent."""
    otherwise = "true"
    if event == "SessionStart":
        otherwise = f"echo '{json.dumps({'systemMessage': _NOT_INSTALLED})}'"
    command = f"skillramp hook {agent.name} 2>/dev/null || {otherwise}"
    handler = {"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_S.get(event, 10)}
    matcher = agent.hooks[event]
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [handler]}


def _has_our_handler(group: Any) -> bool:
    handlers = value_at(group, "hooks")
    return isinstance(handlers, list) and any(map(_is_ours, handlers))


def _is_ours(handler: Any) -> bool:
    return re.search(r"\bskillramp hook \w", text_at(handler, "command")) is not None


def _without_our_hooks(settings: dict[str, Any]) -> dict[str, Any]:
    """Removes our handlers, and each list or mapping that held nothing else."""
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        for group in list(filter(_has_our_handler, groups if isinstance(groups, list) else [])):
            group["hooks"] = [handler for handler in group["hooks"] if not _is_ours(handler)]
            if not group["hooks"]:
                groups.remove(group)
            if not groups:
                del hooks[event]
            if not hooks:
                del settings["hooks"]
    return settings


def _read_settings(scope: Scope) -> dict[str, Any]:
    file = scope.config_dir / scope.agent.settings_file
    if not file.exists() or not file.read_bytes().strip():
        return {}
    document = read_json(file.read_bytes(), scope.show(file))
    hooks = document.data.get("hooks", {}) if isinstance(document.data, dict) else None
    if not isinstance(hooks, dict) or not all(
        isinstance(hooks.get(each, []), list) for each in scope.agent.hooks
    ):
        message = f"these are not settings with hooks as {scope.agent.title} reads them"
        help = 'write them as {"hooks": {"EVENT": [{"hooks": [...]}]}}'
        raise InvalidFile(document.problem(("hooks",), message, help))
    return dict(document.data)


def _checked_names(credentials: Credentials | None, names: Sequence[str]) -> list[str]:
    """Returns the names as the catalog spells them. If it cannot be asked, they are taken as is."""
    if not (credentials and names):
        return list(names)
    with Catalog(credentials, TimeBudget(_WAIT_S)) as catalog:
        response = catalog.check_in({"follow": list(names)})
    if response is None:
        return list(names)
    for name in names:
        if name not in response["skills"]:
            raise NotFound(f"there is no skill named {name!r}, or none that this token may see")
        if response["skills"][name]["state"] == "experimental":
            raise Refused(f"{name} is L1. To try it, run `skillramp install {name}@VERSION`")
    return [response["skills"][name]["name"] for name in names]


def _save(scope: Scope, settings: dict[str, Any], follow: list[str] | None) -> None:
    """Writes both files or neither. A file with nothing left in it is removed."""
    settings_file = scope.config_dir / scope.agent.settings_file
    listed = {} if follow is None else {"follow": follow}
    changed = {scope.follow_file: listed}
    if settings != _read_settings(scope):
        changed[settings_file] = settings
    with Staging() as staging:
        for file, data in changed.items():
            target = file.resolve()  # settings are often a link into a repository of dotfiles
            if not (scope.is_global or target.is_relative_to(scope.root)):
                raise Refused(f"{scope.show(file)} is a link that leads out of this project")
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


def _update_folders(scope: Scope, credentials: Credentials | None) -> InstallReport:
    report = InstallReport()
    with editing(scope) as state:
        before = dict(state.held)
        if credentials is None:
            sync.survey(scope, state)
            report.warnings += remove_unfollowed(scope, state.follow)
    if credentials:
        with Catalog(credentials, TimeBudget(_WAIT_S)) as catalog:
            report.warnings += sync.refresh(scope, catalog, _DOWNLOAD_S).for_user
            send_reports(scope, catalog)
    with editing(scope) as state:
        for folder, held in (before | state.held).items():
            if held["followed"] and (folder in state.held or not Path(held["path"]).exists()):
                report.skills.append(_row(scope, held, folder in state.held))
        if credentials and credentials.token and not state.may_report:
            report.warnings.append("this token's role is not `agent`, so no use is reported.")
    return report


def _row(scope: Scope, held: Held, is_followed: bool) -> InstalledFolder:
    state = "following" if is_followed else "removed"
    return InstalledFolder(
        held["name"], held["version"], "*", scope.show(Path(held["path"])), state
    )
