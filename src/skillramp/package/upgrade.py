"""Says in one sentence whether it is safe to move from one version of a skill to another."""

from collections.abc import Iterator

from skillramp.package.agent_access import agent_access
from skillramp.package.compatibility import differences
from skillramp.package.manifest import Manifest
from skillramp.package.package import Package
from skillramp.reasons import Reason, joined, reason

_FILE_ACCESS = (None, "read", "write")


def upgrade_verdict(
    before: Package, after: Package, *, yanked: bool = False, rolled_back: bool = False
) -> Reason:
    """Returns the sentence. It names keys and never their values, which may be hidden skills."""
    old, new = before.manifest, after.manifest
    breaking = dict.fromkeys(each.place[0] for each in differences(old, new) if each.breaking)
    access = list(_more_access(old, new))
    executes = sorted({each.kind for each in {*agent_access(after)} - {*agent_access(before)}})
    causes = [
        (yanked, reason("upgrade_yanked", new=new.version)),
        (rolled_back, reason("upgrade_rolled_back", new=new.version)),
        (new.status == "disabled", reason("upgrade_disabled", new=new.version)),
        (breaking, reason("upgrade_breaks", keys=", ".join(breaking), old=old.version)),
        (access, reason("upgrade_more_access", new=new.version, kinds=", ".join(access))),
        (executes, reason("upgrade_executes", new=new.version, kinds=", ".join(executes))),
    ]
    if found := [cause for applies, cause in causes if applies]:
        return reason("upgrade_unsafe", why=joined(*found))
    return reason("upgrade_safe", old=old.version, new=new.version)


def _more_access(old: Manifest, new: Manifest) -> Iterator[str]:
    was_online, is_online = (each.access.network or each.type == "service" for each in (old, new))
    if is_online and not was_online:
        yield "network"
    if _FILE_ACCESS.index(new.access.files) > _FILE_ACCESS.index(old.access.files):
        yield "files"
    if set(new.access.env) - set(old.access.env):
        yield "env"
