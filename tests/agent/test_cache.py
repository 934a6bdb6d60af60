import os
import time

from skillramp.agent import cache
from skillramp.core.skill.archive import digest_of
from skillramp.core.user_folders import archive_file, cache_root

DAY_S = 86400


def test_the_oldest_entries_go_unless_a_session_or_a_lock_needs_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SKILLRAMP_CACHE_MB", "7")
    digests = {name: digest_of(name.encode()) for name in ("locked", "oldest", "old", "recent")}
    files = {name: archive_file(digest) for name, digest in digests.items()}
    files["running"] = cache_root() / "environments/a/module.py"
    files["stopped"] = cache_root() / "environments/b/module.py"
    files["unsent"] = cache_root() / "catalogs/c/events/1.json"
    for file in files.values():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x" * (1 << 20))
    (lock := tmp_path / "skillramp.lock").write_text(digests["locked"])
    cache.keep_for_lock(lock)
    cache.keep_while_running(files["running"].parent)
    for name, file in files.items():
        days = {"recent": 1, "old": 10, "stopped": 20, "oldest": 30}.get(name, 40)
        for path in (file, *file.parents[: len(file.relative_to(cache_root()).parts) - 2]):
            os.utime(path, (time.time() - days * DAY_S,) * 2)

    def gone():
        return {name for name, file in files.items() if not file.exists()}

    cache.archive(digest_of(b"new"), lambda: b"new")
    assert gone() == {"oldest"}
    monkeypatch.setenv("SKILLRAMP_CACHE_MB", "0")
    cache.evict(time.time())
    assert gone() == {"oldest", "old", "stopped"}
    lock.unlink()
    cache.evict(time.time())
    assert gone() == {"oldest", "old", "stopped", "locked"}
