"""A withdrawn version always goes, and the user's files never do."""

import ctypes
import itertools
import os
import shutil
import socket
import stat
import sys
import time
from contextlib import chdir, contextmanager

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from werkzeug import Request, Response

from skillramp.agent.coding_agents import connection, hook
from skillramp.agent.folders.folder import MARKER_FILE, Folder
from skillramp.catalog.store import tokens
from skillramp.catalog.store.transaction import editing
from tests.support.engineer import write_instructions, yank
from tests.support.project import tree

KILLED = 77
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod"}


@contextmanager
def bound_by_permissions():
    """Takes from root, in this thread, its right to ignore the modes of files."""
    if os.geteuid() != 0:
        yield
        return
    libc, header, sets = (
        ctypes.CDLL(None),
        (ctypes.c_uint32 * 2)(0x20080522),
        (ctypes.c_uint32 * 6)(),
    )
    assert libc.capget(header, sets) == 0
    effective, sets[0] = sets[0], 0
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] = effective
        libc.capset(header, sets)


def prompt_until_killed(engineer, step):
    """Runs a prompt's hook in a child that dies before its nth change to the project.

    Returns whether it got that far.
    """
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def watch(event, arguments):
            is_change = event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT)
            if is_change and str(engineer.root) in str(arguments[0]) and next(steps) == step:
                os._exit(KILLED)

        try:
            sys.addaudithook(watch)
            engineer.prompt()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, KILLED)
    return code == KILLED


def put(folder, name, kind):
    """Puts something of the user's in a folder, in place of what is there."""
    path = folder / name
    if kind == "read-only":
        return
    if any(not p.is_dir() or p.is_symlink() for p in [path.parent] if os.path.lexists(p)):
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.parent.mkdir(exist_ok=True)
    if kind in ("file", "unreadable"):
        path.write_text(f"Mine: {name}")
        path.chmod(0o600 if kind == "file" else 0)
    elif kind == "folder":
        path.mkdir(0o700)
    elif kind == "pipe":
        os.mkfifo(path)
    elif kind == "link":
        path.symlink_to(folder.parents[3] / "outside")
    elif kind == "socket":
        with socket.socket(socket.AF_UNIX) as listener, chdir(path.parent):
            listener.bind(path.name)


def identities(folder):
    """Returns each path under a folder by what a rename keeps, and a copy does not."""
    stats = {path: path.lstat() for path in folder.rglob("*")}
    return {(s.st_ino, s.st_mtime_ns * (not stat.S_ISDIR(s.st_mode))): p for p, s in stats.items()}


NAMES = ["SKILL.md", ".gitignore", "scripts", "scripts/go.sh", "scripts/log", "old.md", "out/a"]
KINDS = ["file", "unreadable", "folder", "pipe", "socket", "link", "deleted", "read-only"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("replacement", ["1.0.1", None])
def test_whatever_lies_in_a_folder_and_wherever_the_hook_is_killed(
    catalog, engineer, tmp_path, replacement
):
    market = catalog.market
    market.write("rollout/defaults.yaml", {"steps": []})
    old = market.write(f"{write_instructions(market, version='1.0.1')}/old.md", "Good")
    catalog.publish()
    old.unlink()
    market.write(f"{write_instructions(market, version='1.1.0')}/scripts/go.sh", "Text of 1.1.0")
    catalog.publish()
    engineer.connect("write-notes")
    engineer.start()
    (outside := engineer.home / "outside").mkdir()
    (outside / "go.sh").write_text("Not yours")
    folder, settings_dir = engineer.folder(), engineer.root / ".claude"
    originals = {each: tmp_path / f"was{each.name}" for each in (settings_dir, engineer.cache)}
    for place, copy in originals.items():
        shutil.copytree(place, copy)
    for version in ["1.1.0", *([] if replacement else ["1.0.0", "1.0.1"])]:
        yank(catalog, version)

    def recall(things, step):
        for place, copy in originals.items():
            for each in (path for path in place.rglob("*/") if not path.is_symlink()):
                each.chmod(0o700)
            shutil.rmtree(place)
            shutil.copytree(copy, place)
        Folder(folder).adopt("write-notes")
        ours = identities(folder)
        for name, kind in things:
            put(folder, name, kind)
        theirs = {key: path for key, path in identities(folder).items() if key not in ours}
        # An empty folder with the name of one of the release's is not told from it.
        theirs = {
            key: path
            for key, path in theirs.items()
            if path != folder / "scripts" or not path.is_dir() or path.is_symlink()
        }
        if any(kind == "read-only" for _, kind in things):
            for each in (*folder.glob("*"), folder, folder.parent):
                each.is_symlink() or each.chmod(each.stat().st_mode & 0o555)
        with bound_by_permissions():
            was_killed = prompt_until_killed(engineer, step)
            told = engineer.told()

        now = identities(settings_dir)
        assert theirs.keys() <= now.keys()
        assert [file.name for file in outside.iterdir()] == ["go.sh"]
        files = [each for each in folder.rglob("*") if each.is_file() and os.access(each, os.R_OK)]
        assert not [each for each in files if b"Text of 1.1.0" in each.read_bytes()]
        assert engineer.skills() == ["write-notes"] * bool(replacement)
        assert not replacement or engineer.version() == replacement
        if was_killed:
            assert "1.1.0 is yanked" in told[0] and "The skill write-notes " in told[1]
            has_moved = any(now[key] != path for key, path in theirs.items())
            assert not has_moved or "are kept in .claude/skillramp-edits/" in told[0]
        return was_killed

    crowded = [("SKILL.md", "file"), ("scripts/log", "pipe"), ("old.md", "file"), ("", "read-only")]
    assert next(step for step in itertools.count() if not recall(crowded, step)) > 10

    things = st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(KINDS)), max_size=5)

    @settings(
        max_examples=int(os.environ.get("RECALL_EXAMPLES", "12")),
        deadline=None,
        database=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    @given(things, st.integers(0, 40))
    @example([("scripts", "link"), ("SKILL.md", "pipe"), ("out/a", "socket")], 40)
    def holds(things, step):
        recall(things, step)

    holds()


def test_an_edit_is_kept_out_of_the_agents_reach(catalog, engineer):
    engineer.connect("write-notes")
    engineer.repository.commit()
    engineer.start()
    with (engineer.folder() / "SKILL.md").open("a") as skill:
        skill.write("Learned: be brief.")
    yank(catalog, "1.0.0")
    for_user, for_model = engineer.told()
    assert "kept in .claude/skillramp-edits/write-notes-1.0.0." in for_user
    assert for_model == "The skill write-notes was withdrawn. Do not use it."
    kept = engineer.root / ".claude/skillramp-edits/write-notes-1.0.0/SKILL.md.edited"
    assert kept.read_text().endswith("Learned: be brief.")
    assert (engineer.skills(), engineer.repository.git("status", "--porcelain")) == ([], "")


def test_a_swap_does_not_touch_the_users_files(engineer, canary):
    (private := engineer.folder() / "private").mkdir(0o700)
    engineer.folder().chmod(0o500)
    with (private / "log").open("w") as log, bound_by_permissions():
        (private / "empty").mkdir()
        engineer.start(canary("canary"))
        log.write("A later line")
    assert (engineer.version(), (private / "log").read_text()) == ("1.1.0", "A later line")
    assert [each.stat().st_mode & 0o777 for each in (private, private.parent)] == [0o700, 0o500]
    assert (private / "empty").is_dir()


def test_a_copy_is_the_users_own_and_a_copied_project_is_still_followed(engineer):
    engineer.connect("write-notes")
    engineer.cli("connect", "codex")
    shutil.copytree(engineer.folder(), engineer.folder("my-notes"))
    shutil.copytree(engineer.folder(), elsewhere := engineer.root / ".agents/skills/write-notes")
    engineer.cli("connect", "codex")
    assert engineer.start() == "" and (elsewhere / "SKILL.md").exists()
    engineer.root = shutil.copytree(engineer.root, engineer.home / "copy")
    engineer.start()
    engineer.connect("--remove")
    assert engineer.skills() == ["my-notes"]


def test_a_folder_that_lost_its_marker_or_its_list_is_recalled_too(catalog, engineer):
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.connect("write-notes", "check-style")
    (engineer.folder("check-style") / "SKILL.md").write_text("Mine")
    engineer.connect("--remove", "check-style")
    (engineer.folder() / MARKER_FILE).write_text("{")
    engineer.repository.write("skillramp.lock", "<<<<<<< HEAD\n")
    for name in ("write-notes", "check-style"):
        yank(catalog, "1.0.0", name)
    assert engineer.start().count("is yanked") == 2 and engineer.skills() == []


@pytest.mark.parametrize("link", ["", "/.gitignore", "/gone-1", "/gone-1/in"])
def test_a_cloned_marker_and_link_move_nothing_in_or_out_of_the_project(engineer, link):
    (outside := engineer.home / "outside").mkdir()
    (outside / "file").write_text("Mine")
    names = ["in/planted", "../../../../outside/file", str(outside / "file")]
    marker = {"name": "gone", "version": "1", "digest": "", "hashes": dict.fromkeys(names, "")}
    engineer.repository.write(f".claude/skills/gone/{MARKER_FILE}", marker)
    engineer.repository.write(".claude/skills/gone/in/planted", "Theirs")
    engineer.repository.write(".claude/skillramp.json", {"follow": ["gone"]})
    (place := engineer.root / f".claude/skillramp-edits{link}").parent.mkdir(
        parents=True, exist_ok=True
    )
    place.symlink_to(outside / "file" if "gitignore" in link else outside)
    assert "are kept in" in engineer.start()
    assert tree(outside) == {"file": b"Mine"}


def test_what_an_interrupted_swap_left_is_moved_away(engineer):
    engineer.connect("write-notes")
    shutil.copytree(engineer.folder(), left := engineer.folder(".skillramp-abcd") / "old")
    (left / "notes.txt").write_text("Mine")
    assert "moved to .claude/skillramp-edits/" in engineer.start()
    assert [each.read_text() for each in engineer.root.rglob("notes.txt")] == ["Mine"]
    assert list(engineer.root.rglob("SKILL.md")) == [engineer.folder() / "SKILL.md"]


def test_a_version_goes_even_if_its_replacement_does_not_come(catalog, engineer, canary, listen):
    @Request.application
    def no_downloads(request):
        return Response(status=503) if request.path.endswith("/archive") else catalog.app

    engineer.start(session := canary("canary"))
    engineer.use(session)
    shutil.rmtree(engineer.cache / "archives")
    catalog.steer("rollback", "write-notes")
    assert "was rolled back" in engineer.prompt(session, SKILLRAMP_URL=listen(no_downloads))
    assert engineer.skills() == []
    for_user, for_model = engineer.told(session=session)
    assert (engineer.version(), for_user) == ("1.0.0", "") and "may be used again" in for_model


def test_a_folder_that_cannot_be_changed_is_named_to_both(catalog, engineer, monkeypatch):
    def read_only_disk(*_):
        raise OSError(30, "Read-only file system")

    engineer.connect("write-notes")
    engineer.start()
    yank(catalog, "1.0.0")
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "rewrite", read_only_disk)
        for_user, for_model = engineer.told()
    assert "write-notes could not be changed (Read-only file system)" in for_user
    assert "Do not use it" in for_model
    engineer.prompt()
    assert engineer.skills() == []


@pytest.mark.parametrize("why", ["revoked", "expired"])
def test_the_catalogs_refusal_ends_the_skills_and_a_proxys_does_not(catalog, engineer, listen, why):
    engineer.env["SKILLRAMP_TOKEN"] = catalog.secrets[catalog.token("leaver", life_s=60)]
    engineer.connect("write-notes")
    engineer.start()
    for status in (401, 403, 502):
        proxy = listen(Response('{"error": "no"}', status, mimetype="application/json"))
        assert "skills stay as they are" in engineer.start(f"s{status}", SKILLRAMP_URL=proxy)
    assert engineer.skills() == ["write-notes"]
    if why == "revoked":
        with editing(catalog.store, "test") as edit:
            tokens.revoke(edit, "leaver")
    catalog.tick(61 if why == "expired" else 0)
    for_user, for_model = engineer.told()
    [line] = for_user.splitlines()
    assert f"refused your token ({why})" in line and "skillramp login" in line
    assert (engineer.skills(), "Do not use it" in for_model) == ([], True)
    assert engineer.prompt(SKILLRAMP_TOKEN=catalog.secrets["agent"]) == ""
    assert engineer.skills() == ["write-notes"]


def test_a_token_warns_once_a_session_in_its_last_week(catalog, engineer, monkeypatch):
    engineer.env["SKILLRAMP_TOKEN"] = catalog.secrets[catalog.token("short", life_s=10 * 86400)]
    monkeypatch.setattr(time, "time", catalog.clock)
    engineer.connect("write-notes")
    assert engineer.start() == ""
    catalog.tick(4 * 86400)
    assert "expires in 6 days" in engineer.start("s2")
    assert engineer.prompt("s2") == ""


def test_a_clock_that_is_set_back_delays_nothing(catalog, engineer, canary, monkeypatch):
    engineer.start(session := canary("canary"))
    with monkeypatch.context() as patch:
        patch.setattr(hook, "TimeBudget", lambda: connection.TimeBudget(0))
        engineer.prompt(session)
    catalog.steer("rollback", "write-notes")
    assert engineer.prompt(session) == ""  # It pauses after a timeout.
    earlier = time.time() - 3600
    monkeypatch.setattr(time, "time", lambda: earlier)
    assert "changed from 1.1.0 to 1.0.0" in engineer.told(session=session)[1]
