"""Writes the SKILL.md folders of a session into the cache, for an agent framework's own loader.

The place follows from the releases in it, so sessions with the same versions share it, and a
rollback gives another place. A loader that is still reading the old one is not disturbed.
"""

import itertools
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from skillramp.agent import cache
from skillramp.agent.folders.folder import Folder
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import SkillrampError
from skillramp.core.skill.agent_skill import AgentSkill, agent_skill
from skillramp.core.skill.package import Package
from skillramp.core.user_folders import cache_entry, writable


def folder_with(packages: Collection[Package]) -> Path:
    """Returns a folder that holds exactly these releases, each in a subfolder."""
    skills = [agent_skill(package) for package in packages]
    releases = " ".join(sorted(f"{each.manifest.version}:{each.digest}" for each in packages))
    # An agent with a shell may edit what it was given. Later sessions then get a fresh copy.
    places = (writable(cache_entry("folders", f"{n} {releases}")) for n in itertools.count())
    try:
        place = next(each for each in places if not each.exists() or _holds(each, skills))
        if not place.exists():
            _write(place, skills)
    except OSError as error:
        message = f"the session's skills cannot be written ({error}): set SKILLRAMP_CACHE"
        raise SkillrampError(message) from None
    cache.mark_used(place)
    return place


def _holds(place: Path, skills: Collection[AgentSkill]) -> bool:
    """Files that were added to a skill do no harm, and a script may leave some at every turn."""
    found = {each.parent.name for each in place.glob("*/SKILL.md")}
    edits = (Folder(place / skill.name).edits(skill.files) for skill in skills)
    return found == {skill.name for skill in skills} and not any(
        each.changed or each.missing for each in edits
    )


def _write(place: Path, skills: Collection[AgentSkill]) -> None:
    place.parent.mkdir(0o700, parents=True, exist_ok=True)
    aside = Path(tempfile.mkdtemp(prefix=".", dir=place.parent))
    try:
        with Staging() as staging:
            for skill in skills:
                Folder(aside / skill.name).swap(staging, skill)
        aside.rename(place)
    except OSError:
        if not place.is_dir():  # Otherwise another thread or process has just written the same.
            raise
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    cache.evict_if_due()
