"""Renders the list of skills and each skill's page as static files, as a visitor sees them."""

from collections.abc import Iterator
from urllib.parse import quote

from flask import g

from skillramp.catalog.app import create_app
from skillramp.catalog.auth.access import RequestContext
from skillramp.catalog.node import Node
from skillramp.catalog.site.rendering import STATIC, ExportedPage
from skillramp.snapshot.model import Caller


def pages(node: Node, base_url: str | None) -> Iterator[tuple[str, bytes]]:
    """Yields the path and content of each file."""
    app, context = create_app(node), RequestContext(node, node.watcher.current(), Caller())
    names = (skill.name for skill in context.view.visible(Caller()).values())
    files = {"/": "index.html"} | {f"/skills/{name}": f"skills/{name}/index.html" for name in names}
    for path, file in files.items():
        with app.test_request_context(quote(path)):
            g.context, g.exported = context, ExportedPage(file, files, base_url)
            page = app.make_response(app.dispatch_request())
        yield file, page.get_data()
    for asset in STATIC.iterdir():
        yield f"static/{asset.name}", asset.read_bytes()
