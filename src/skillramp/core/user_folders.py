"""The user's folders: one for what can be fetched or built again, and one for settings."""

import hashlib
import os
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def cache_root() -> Path:
    chosen = os.environ.get("SKILLRAMP_CACHE")
    return Path(chosen).absolute() if chosen else _user_folder("cache", "Caches")


def config_root() -> Path:
    return _user_folder("config", "Application Support")


def _user_folder(kind: str, on_macos: str) -> Path:
    """Returns what platformdirs does. Where hooks run, it saves them the time to import that."""
    if sys.platform == "win32":
        import platformdirs

        return Path(getattr(platformdirs, f"user_{kind}_dir")("skillramp"))
    if (chosen := Path(os.environ.get(f"XDG_{kind.upper()}_HOME", ""))).is_absolute():
        return chosen / "skillramp"
    usual = f"Library/{on_macos}" if sys.platform == "darwin" else f".{kind}"
    try:
        return Path.home() / usual / "skillramp"
    except RuntimeError:  # a container may run as a user who has neither a name nor a home
        return Path("/") / usual / "skillramp"


def cache_entry(kind: str, identity: str) -> Path:
    """Returns the place in the cache for one thing, such as the archive with a given digest."""
    return cache_root() / kind / hashlib.sha256(os.fsencode(identity)).hexdigest()[:40]


def archive_file(digest: str) -> Path:
    return cache_entry("archives", digest).with_suffix(".zip")


def is_read_only(folder: Path) -> bool:
    """Returns whether this user can neither write to the folder nor create it."""
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return not os.access(nearest, os.W_OK)


def writable(entry: Path) -> Path:
    """Returns where to write an entry of the cache: its own place, unless that is read-only.

    Then, as in a container, it has the same place in a temporary folder.
    """
    root = cache_root()
    if sys.platform != "win32" and is_read_only(root):
        import tempfile  # too slow to import for every hook

        with suppress(OSError):
            return _temporary_cache(Path(tempfile.gettempdir())) / entry.relative_to(root)
    return entry


def copies(entry: Path) -> list[Path]:
    """Returns where to look for an entry. A read-only cache keeps what was put into it before."""
    return list(dict.fromkeys((writable(entry), entry)))


@cache
def _temporary_cache(parent: Path) -> Path:
    """Returns a folder that this user's next process finds too, with the events that wait there."""
    import tempfile

    folder = parent / f"skillramp-cache-{os.getuid()}"
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    if is_private and stat.S_ISDIR(status.st_mode):
        return folder
    # Someone else took the name, or may write there, and could plant code for a skill to run.
    return Path(tempfile.mkdtemp(prefix=f"{folder.name}-", dir=parent))
