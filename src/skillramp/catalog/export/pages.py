"""Renders the list of skills and each skill's page as static files, as a visitor sees them."""

from collections.abc import Iterator
from urllib.parse import quote

from flask import g

from skillramp.catalog.app import create_app
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.node import Node
from skillramp.catalog.site.language import LOCALES
from skillramp.catalog.site.rendering import STATIC, ExportedPage, index_file
from skillramp.snapshot.model import Caller


def pages(node: Node, base_url: str | None) -> Iterator[tuple[str, bytes]]:
    """Yields the path and content of each file. Each page is written in every language."""
    app, context = create_app(node), RequestContext(node, node.watcher.current(), Caller())
    names = (skill.name for skill in context.view.visible(context.caller).values())
    folders = {"/": ""} | {f"/skills/{name}": f"skills/{name}/" for name in names}
    for path, folder in folders.items():
        for language in LOCALES:
            with app.test_request_context(quote(path), headers={"Accept-Language": language}):
                g.context, g.exported = context, ExportedPage(folder, language, folders, base_url)
                page = app.make_response(app.dispatch_request())
            yield folder + index_file(language), page.get_data()
    for asset in STATIC.iterdir():
        yield f"static/{asset.name}", asset.read_bytes()
