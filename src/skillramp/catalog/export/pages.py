"""The site's own pages, as a visitor gets them, less whatever needs a server."""

import shlex
from collections.abc import Iterator, Mapping
from html import escape
from importlib import resources
from urllib.parse import quote, unquote, urlsplit

from bs4 import BeautifulSoup, Tag
from flask.testing import FlaskClient

from skillramp.catalog import feeds
from skillramp.catalog.app import create_app
from skillramp.catalog.node import Node
from skillramp.snapshot.model import Caller

_SEARCH = "static/search.js"
# A template marks with `data-served` what else is true only of a running catalog.
_NEEDS_A_SERVER = (
    "[data-served], h2[data-served] + *, form, button[form], header nav, .who, .pager, "
    ".tabs a:not([aria-current]), a.end, .is-canary, .note.canary, .about p ~ p, "
    "link[rel=alternate], footer .links a"
)
_INSTALL = '<h2>Install</h2><div class="code"><pre tabindex="0"><code>{}</code></pre></div>'
_NOTE = (
    "This is a static copy, which follows Git. It knows nothing of canaries, rollbacks or yanks."
)


def pages(node: Node, base_url: str | None) -> Iterator[tuple[str, bytes]]:
    """Each file's path and content. Links are relative, so the copy works from any folder."""
    http = create_app(node).test_client()
    view = node.watcher.current().view
    names = (skill.name for skill in view.visible(Caller()).values())
    in_feeds = {f"/skills/{skill.name}": folder for folder, skill in feeds.public(view).items()}
    files = {"/": "index.html"} | {f"/skills/{name}": f"skills/{name}/index.html" for name in names}
    assets: set[str] = set()
    for path, file in files.items():
        page = _whole(http, quote(path))
        for part in page.select(_NEEDS_A_SERVER):
            part.extract()
        _state_its_limits(page)
        if path == "/":
            _add_search(page)
        elif base_url and path in in_feeds:
            _add_install(page, shlex.join(["npx", "skills", "add", base_url, "-s", in_feeds[path]]))
        assets |= _relink(page, files, "../" * file.count("/"))
        yield file, page.encode()
    yield _SEARCH, (resources.files(__package__) / "search.js").read_bytes()
    for path in assets - {_SEARCH}:
        yield path, _get(http, f"/{path}")


def _get(http: FlaskClient, address: str) -> bytes:
    with http.get(address) as answer:
        assert answer.status_code == 200, f"{address} answered {answer.status}"
        return answer.get_data()


def _whole(http: FlaskClient, address: str) -> BeautifulSoup:
    """A list that the site gives a page at a time is joined into one."""
    first = last = BeautifulSoup(_get(http, address), "html.parser")
    while onward := last.select_one("a[rel=next]"):
        last = BeautifulSoup(_get(http, f"{address}{onward['href']}"), "html.parser")
        _one(first, "ul.skills, ol.versions").extend(last.select(".skills > li, .versions > li"))
    return first


def _state_its_limits(page: BeautifulSoup) -> None:
    _one(page, "footer").insert(0, page.new_tag("span", string=_NOTE))
    # "3 minutes ago" would stay so for good.
    for moment in page.select("time"):
        moment.string = str(moment["datetime"])[:10]
    # A file has no headers, so the page itself must say that nothing in it may load or run.
    policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'"
    rule = page.new_tag("meta", attrs={"http-equiv": "Content-Security-Policy", "content": policy})
    _one(page, "meta[charset]").insert_after(rule)


def _add_search(page: BeautifulSoup) -> None:
    _one(page, ".search input")["hidden"] = ""  # until the script, without which it does nothing
    _one(page, "head").append(page.new_tag("script", src=f"/{_SEARCH}", defer=""))


def _add_install(page: BeautifulSoup, command: str) -> None:
    html = _INSTALL.format(escape(command))
    _one(page, "aside").insert(0, BeautifulSoup(html, "html.parser"))


def _relink(page: BeautifulSoup, files: Mapping[str, str], up: str) -> set[str]:
    """A link to a page that is not exported becomes text. Returns the assets that the page uses."""
    assets = set()
    for tag in page.select("[href], [src]"):
        attribute = "href" if tag.has_attr("href") else "src"
        address = urlsplit(str(tag[attribute]))
        if address.scheme or not (address.path or address.query):
            continue
        if address.path.startswith("/static/"):
            assets.add(address.path[1:])
            tag[attribute] = f"{up}{address.path[1:]}?{address.query}".removesuffix("?")
        elif (file := files.get(unquote(address.path))) and not address.query:
            tag[attribute] = up + quote(file)
        else:
            tag.name = "span"
            del tag[attribute]
    return assets


def _one(page: BeautifulSoup, selector: str) -> Tag:
    return page.select(selector, limit=1)[0]
