"""Writes the public catalog and its feeds as static files, for a team that runs no server."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import msgspec
from flask import g

from skillramp.catalog import feeds, search
from skillramp.catalog.app import create_app
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.controller import storage
from skillramp.catalog.node import Node
from skillramp.catalog.site.language import LOCALES
from skillramp.catalog.site.rendering import STATIC, ExportedPage, index_file
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import Release, releases_of
from skillramp.catalog.store.transaction import editing
from skillramp.catalog.sync.branch import Branch
from skillramp.core.atomic_replace import Staging
from skillramp.core.errors import NotFound, Refused, SkillrampError
from skillramp.core.protocol.skills import SkillCard
from skillramp.core.reasons import reason
from skillramp.core.routing.index import texts
from skillramp.core.routing.terms import body_terms, terms_in
from skillramp.core.routing.text import FILLER, split, word_of
from skillramp.core.settings import SETTINGS_FILE
from skillramp.core.skill.archive import write_files
from skillramp.core.snapshot import Caller
from skillramp.rollout.release_history import RolloutUpdate

_MARKER = ".skillramp-export"

# Anything else in the export's folder, such as CNAME or .git, is left alone.
_REPLACED = (
    *map(index_file, LOCALES),
    "skills",
    "static",
    "plugins",
    feeds.SKILLS_PATH,
    feeds.PLUGINS_PATH,
)
_ADDRESS = re.compile(r"https://[^\s/@?#]+(/[^\s?#]*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Exported:
    folder: str
    commit: str
    skills: list[str]  # name@version, of those in the feeds
    refused: list[str]
    follows_catalog: bool  # False: each version is the committed one, whatever became of it
    unknown: list[str]  # committed skills that the catalog does not show, so no feed has them


def export(
    source: Branch, target: Path, base_url: str | None, card_of: Callable[[str], SkillCard] | None
) -> Exported:
    """`card_of` asks the catalog about a skill, as a visitor. Without it, Git alone decides."""
    _check(target, base_url)
    with tempfile.TemporaryDirectory() as state, closing(Store.at(Path(state, "db"))) as store:
        node = Node(store, source)
        report = node.sync()
        refused = [each.message for each in report.refused]
        view = node.watcher.current().view
        if not view.settings.admits_visitors:
            causes = [each.message for each in report.refused if each.path == SETTINGS_FILE]
            cause = causes[0] if causes else f"{SETTINGS_FILE} does not say `anonymous: read`"
            raise Refused(f"an export is public, and this catalog is not: {cause}")
        unknown = _follow_catalog(node, card_of) if card_of else []
        with Staging() as staging:
            built = staging.beside(target / _MARKER)
            for path, content in _pages(node, base_url, bool(card_of)):
                write_files(built, {path: content})
            _write_feeds(node, built, base_url)
            # Without .nojekyll, GitHub Pages drops the folders whose names start with a dot.
            write_files(built, {_MARKER: f"{report.commit}\n".encode(), ".nojekyll": b""})
            for path in (*_REPLACED, ".nojekyll", _MARKER):
                staging.replace(target / path, built / path)
        public = feeds.public(node.watcher.current().view).values()
        names = [f"{skill.name}@{skill.active_version}" for skill in public]
        return Exported(str(target), report.commit, names, refused, bool(card_of), unknown)


def _follow_catalog(node: Node, card_of: Callable[[str], SkillCard]) -> list[str]:
    """Makes stable here what is stable in the catalog. Returns the skills that it does not show."""
    unknown, visible = [], node.watcher.current().view.visible(Caller())
    with editing(node.store, "export") as edit:
        updates = storage.load(edit.connection, visible, edit.now).values()
        for update in updates:
            try:
                card = card_of(update.name)
            except NotFound:
                unknown.append(update.name)
                card = None
            _follow_card(update, card, releases_of(edit.connection, update.name))
        storage.save(edit, updates)
    node.watcher.expire()
    return unknown


def _follow_card(update: RolloutUpdate, card: SkillCard | None, here: dict[str, Release]) -> None:
    history, versions = update.history, card.versions if card else []
    stable = [each for each in versions if card and each.version == card.active_version]
    for each in stable:
        # A force-push changes a release's commit, and another way of packing it changes its digest.
        ours = here.get(each.version)
        if not ours or (ours.digest != each.digest and ours.commit != each.commit):
            raise Refused(
                f"the catalog's stable {update.name} {each.version} is not in this checkout's "
                "history: pull the branch that the catalog follows, with all its commits"
            )
    update.begin(None)
    history.stables = [each.version for each in stable]
    if history.plan.active_version not in history.stables:
        history.plan = replace(history.plan, active_version=None)
    history.rolled_back = [each.version for each in versions if each.rolled_back]
    history.yanked = {e.version: reason("verbatim", text=e.yanked) for e in versions if e.yanked}


def _check(target: Path, base_url: str | None) -> None:
    if target.exists() and not target.is_dir():
        raise Refused(f"{target} is a file, and an export needs a folder")
    taken = [path for path in _REPLACED if (target / path).exists()]
    if taken and not (target / _MARKER).exists():
        raise Refused(f"{target / taken[0]} is not from an earlier export: choose another folder")
    if base_url is not None and not _ADDRESS.fullmatch(base_url):
        raise SkillrampError(
            "--url takes the site's address, such as https://acme.github.io/skills. It must be "
            "HTTPS, with no user, password or query"
        )


def _write_feeds(node: Node, built: Path, base_url: str | None) -> None:
    view, entries = node.watcher.current().view, []
    for skill in feeds.public(view).values():
        entries.append(entry := feeds.entry_of(node.store, view, skill))
        folder = feeds.folder_of(node.store, view, skill)
        plugin = feeds.as_plugin(folder, entry.version)
        write_files(built / feeds.SKILLS_PATH, {entry.file: feeds.zipped(folder)})
        if base_url:
            write_files(built / feeds.PLUGINS_PATH, {entry.file: feeds.zipped(plugin)})
        else:
            write_files(built / "plugins" / entry.name, plugin.files, plugin.executable)
    indexes = {
        f"{feeds.SKILLS_PATH}/index.json": feeds.skill_feed(entries),
        f"{feeds.PLUGINS_PATH}/marketplace.json": feeds.marketplace(
            view.settings.title, entries, base_url
        ),
    }
    write_files(built, {path: msgspec.json.encode(data) for path, data in indexes.items()})


def _pages(node: Node, base_url: str | None, follows_catalog: bool) -> Iterator[tuple[str, bytes]]:
    """Yields the path and content of each file. Each page is written in every language."""
    app, context = create_app(node), RequestContext(node, node.watcher.current(), Caller())
    names = (skill.name for skill in context.view.visible(context.caller).values())
    folders = {"/": ""} | {f"/skills/{name}": f"skills/{name}/" for name in names}
    for path, folder in folders.items():
        for language in LOCALES:
            with app.test_request_context(quote(path), headers={"Accept-Language": language}):
                g.context = context
                g.exported = ExportedPage(folder, language, folders, base_url, follows_catalog)
                page = app.make_response(app.dispatch_request())
            yield folder + index_file(language), page.get_data()
    for asset in STATIC.iterdir():
        yield f"static/{asset.name}", asset.read_bytes()
    # A script and not JSON, since a page that is opened from disk may fetch no file.
    yield "static/words.js", b"window.skillWords = %b;\n" % msgspec.json.encode(_words(context))


def _words(context: RequestContext) -> dict[str, object]:
    """Returns what export.js searches: the stems of each skill's listing, and of its body."""
    rows = []
    for listing in search.listings(context.node.store, context.view, context.caller):
        words = map(word_of, split(" ".join((listing.name, listing.domain, *texts(listing)))))
        stems = dict.fromkeys(term for term, _ in body_terms(words))
        rows.append((listing.name, " ".join(stems), terms_in(listing).body))
    return {"skills": rows, "filler": FILLER}
