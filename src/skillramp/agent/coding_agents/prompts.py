"""Finds the prompt of the turn that last used a skill, so that its user can choose to share it.

A prompt is written to a private file as its turn begins, since nobody knows yet whether a skill
will be used. When the turn ends that file goes. If a skill was used, what remains is the prompt's
place in the agent's own transcript, or else a copy that expires. Call these functions under the
folder's lock.
"""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import HookEvent, text_at
from skillramp.agent.coding_agents.state import prompts_folder
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.core import limits
from skillramp.core.user_folders import cache_entry

_SEARCHED_BYTES = 1 << 20  # of the transcript, from where it ended as the turn began


def begin_turn(workspace: Workspace, event: HookEvent, now: float) -> None:
    _delete_expired(workspace, now)
    text, file = text_at(event.given, "prompt"), _turn_file(workspace, event.session)
    if text.strip() and len(text) <= limits.SHARED_PROMPT_CHARS:
        offset = 0
        with suppress(OSError, ValueError):
            offset = Path(event.transcript).stat().st_size if event.transcript else 0
        _write(file, {"text": text, "offset": offset, "uses": {}})
    elif event.kind == "prompt":  # An interrupted turn's prompt must not pass for this one's.
        file.unlink(missing_ok=True)


def of_turn(workspace: Workspace, session: str) -> str | None:
    """Returns the prompt of a session's turn that has not ended."""
    return _read(_turn_file(workspace, session)).get("text")


def note_use(workspace: Workspace, session: str, folder: str, now: float) -> None:
    """Keeps the prompt at once, since a turn that its user interrupts has no end."""
    if turn := _read(file := _turn_file(workspace, session)):
        _write(_copy_file(workspace, folder), {"at": now, "text": turn["text"]})
        _write(file, turn | {"uses": turn["uses"] | {folder: now}})


def end_turn(workspace: Workspace, event: HookEvent) -> None:
    if not (turn := _read(file := _turn_file(workspace, event.session))):
        return
    file.unlink()
    if turn["uses"] and (place := _place_in(event.transcript, turn["text"], turn["offset"])):
        for folder, at in turn["uses"].items():
            if _read(copy := _copy_file(workspace, folder)).get("at") == at:
                _write(copy.with_suffix(".place"), place | {"at": at})
                copy.unlink()


def of_use(workspace: Workspace, folder: str, at: float | None, now: float) -> str | None:
    """Returns the prompt of the use at this time, if it can still be found."""
    _delete_expired(workspace, now)
    file = _copy_file(workspace, folder)
    if (copy := _read(file)) and copy["at"] == at:
        return str(copy["text"])
    if (place := _read(file.with_suffix(".place"))) and place["at"] == at:
        with suppress(OSError), Path(place["transcript"]).open("rb") as transcript:
            transcript.seek(place["offset"])
            if zlib.crc32(raw := transcript.read(place["size"])) == place["checksum"]:
                return str(json.loads(raw))
    return None


def _place_in(transcript: str, text: str, size_before: int) -> dict[str, Any] | None:
    """Looks for the prompt as a JSON string, which an agent writes around the time of its hook."""
    with suppress(OSError, ValueError):
        if Path(transcript).is_file():
            raw = json.dumps(text, ensure_ascii=False).encode()
            with Path(transcript).open("rb") as file:
                start = file.seek(max(size_before - _SEARCHED_BYTES // 4, 0))
                offset = start + file.read(_SEARCHED_BYTES).index(raw)
            where = {"transcript": str(Path(transcript).absolute()), "offset": offset}
            return where | {"size": len(raw), "checksum": zlib.crc32(raw)}
    return None


def _delete_expired(workspace: Workspace, now: float) -> None:
    with suppress(OSError), os.scandir(prompts_folder(workspace)) as files:
        for each in (file for file in files if file.name.endswith(".json")):
            if abs(now - each.stat().st_mtime) > limits.KEPT_PROMPT_S:
                Path(each).unlink()


def _turn_file(workspace: Workspace, session: str) -> Path:
    return prompts_folder(workspace) / f"turn-{cache_entry('', session).name}.json"


def _copy_file(workspace: Workspace, folder: str) -> Path:
    return prompts_folder(workspace) / f"use-{folder}.json"


def _read(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads(file.read_bytes()))
    return {}


def _write(file: Path, data: dict[str, Any]) -> None:
    """A prompt that cannot be kept only cannot be shared, so the hook goes on."""
    with suppress(OSError):
        file.parent.mkdir(0o700, exist_ok=True)
        file.touch(0o600)
        file.write_text(json.dumps(data))
