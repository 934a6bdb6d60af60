"""A skill has an owner, and its `owner` and `teams` are teams in `catalog/catalog.yaml`.

Removing a team fails while a skill names it. Where CODEOWNERS names any owners, a new skill needs a
line there for its own, so that its team must approve later changes. Otherwise a missing or stale
CODEOWNERS only warns. `skillramp init --codeowners` rewrites it.

GitLab reads only the first of `CODEOWNERS`, `docs/CODEOWNERS` and `.gitlab/CODEOWNERS`. So there,
adding one of the first two fails, and one that was already there warns.
"""

from collections.abc import Iterator

from skillramp.core.errors import Problem
from skillramp.core.formats.documents import nearest
from skillramp.core.settings import SETTINGS_FILE, Settings
from skillramp.core.skill import tiers
from skillramp.repository import codeowners
from skillramp.repository.forges import FORGES, Forge, forge_of
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        for item in tiers.missing(skill.package, "ownership"):
            yield skill.fault(item.key, message=f"{item.tier} needs {item.text}", help=item.help)
    if change.settings is None:
        return
    everyone = [Skill(package) for package in change.head.packages.values()]
    for skill in [*change.skills, *(everyone if SETTINGS_FILE in change.paths else ())]:
        yield from _check_teams(skill, change.settings)
    # A change must not be able to pass for another forge's by adding that one's file.
    has_forge = any(each.codeowners_file in change.base.paths for each in FORGES.values())
    paths = change.base.paths if has_forge else change.head.paths
    forge = forge_of(change.settings.forge, lambda path: path in paths)
    for path in (each for each in forge.shadowing_files if each in change.head.paths):
        message = f"this file takes the place of {forge.codeowners_file}, and so of every owner"
        help = f"move its lines to the top of {forge.codeowners_file}, and delete it"
        yield Fault(Problem(path, 1, message, help), warning=path in change.base.paths)
    if change.skills or change.removed or change.paths & {SETTINGS_FILE, forge.codeowners_file}:
        owners = {skill.package.folder: skill.manifest.owner for skill in everyone}
        raw = change.head.read(forge.codeowners_file)
        text = (raw or b"").decode(errors="replace")
        unowned = list(_check_new_skills(change, change.settings, text, forge))
        yield from unowned
        stale = raw is None or not codeowners.is_current(text, change.settings, owners, forge)
        if stale and all(fault.warning for fault in unowned):
            message = f"CODEOWNERS {'is missing' if raw is None else 'differs from the manifests'}"
            help = "run `skillramp init --codeowners`"
            yield Fault(Problem(forge.codeowners_file, 1, message, help), warning=True)


def _check_new_skills(
    change: Change, settings: Settings, text: str, forge: Forge
) -> Iterator[Fault]:
    on_base = (change.base.read(forge.codeowners_file) or b"").decode(errors="replace")
    if not codeowners.names_anyone(text) and not codeowners.names_anyone(on_base):
        return
    for skill in change.skills:
        owner, folder = skill.manifest.owner, skill.package.folder
        is_new = skill.before is None or skill.before.manifest.tier == "L1" != skill.manifest.tier
        if not is_new or owner not in settings.teams:
            continue
        wanted = codeowners.owners_of(codeowners.render(settings, {folder: owner}, forge), folder)
        if not wanted or not wanted <= codeowners.owners_of(text, folder):
            message = f"CODEOWNERS has no line that gives {skill.name} to {owner}"
            first = "" if wanted else f"give {owner} its handle in {SETTINGS_FILE}, and "
            help = f"{first}run `skillramp init --codeowners`"
            yield skill.fault("owner", message=message, help=help, warning=not wanted)


def _check_teams(skill: Skill, settings: Settings) -> Iterator[Fault]:
    teams = [(("teams", index), team) for index, team in enumerate(skill.manifest.teams)]
    for place, team in [(("owner",), skill.manifest.owner), *teams]:
        if team and team not in settings.teams:
            meant = nearest(team, settings.teams)
            help = f"did you mean {meant!r}?" if meant else "add it under `teams` there"
            message = f"{team!r} is not a team in {SETTINGS_FILE}"
            yield skill.fault(*place, message=message, help=help)
