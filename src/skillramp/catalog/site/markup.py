"""Renders users' Markdown and code as HTML that cannot run, load or style anything."""

import json
import re
import unicodedata
from functools import lru_cache
from typing import Any

import nh3
import pygments
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from skillramp.core import limits

# Pygments is slow, and some of its patterns are quadratic.
_MAX_COLOURED_CHARS = 5000
_MAX_COLOURED_PER_DOCUMENT = 20_000
_LANGUAGES = ("bash", "go", "javascript", "json", "python", "sh", "typescript", "yaml")

# HTML stays text, so that a person sees every comment and tag that a model would read.
_PARSER = MarkdownIt("js-default", {"maxNesting": 20})
_CLEANER = nh3.Cleaner(
    attributes={"a": {"href"}, "ol": {"start"}, "span": {"class"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
    link_rel="nofollow noopener noreferrer",
    # A keyboard can scroll only what it can focus.
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},
)


def _image_as_link(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    source = tokens[index].attrs["src"]
    return str(Markup('<a href="{}">[{}]</a>').format(source, tokens[index].content or "image"))


_PARSER.add_render_rule("image", _image_as_link)


def markdown(text: str) -> Markup:
    return _rendered(text[: limits.README_CHARS])


@lru_cache(128)
def _rendered(text: str) -> Markup:
    tokens, left = _PARSER.parse(text), _MAX_COLOURED_PER_DOCUMENT
    for token in tokens:
        language = token.info.strip().lower()
        if token.type == "fence" and language in _LANGUAGES and len(token.content) <= left:
            left -= len(token.content)
            token.type = "html_block"
            token.content = f"<pre><code>{coloured(token.content, language)}</code></pre>"
        if token.type.startswith("heading_"):
            token.tag = f"h{min(max(int(token.tag[1]) + 1, 3), 6)}"  # under the page's own h2
    return Markup(_CLEANER.clean(_PARSER.renderer.render(tokens, _PARSER.options, {})))


def as_text(raw: bytes) -> str | None:
    """Returns a file's text, or None if it is binary."""
    try:
        return None if b"\0" in raw else raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def revealed(text: str) -> Markup:
    """Escapes a text, and spells out the characters that a model reads but a person cannot see."""

    def spell(found: re.Match[str]) -> str:
        character = found[0]
        is_selector = "VARIATION SELECTOR-" in unicodedata.name(character, "")
        if unicodedata.category(character)[0] != "C" and (not is_selector or character == "\ufe0f"):
            return character
        return f"<mark>U+{ord(character):04X}</mark>"

    return Markup(re.sub(r"[^\t\n\r -~]", spell, str(escape(text))))


def ticks(sentence: str) -> Markup:
    """Escapes a sentence, and shows the text between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def as_json(value: Any, indent: int | None = None) -> str:
    """Returns JSON with the characters escaped that a reader could neither see nor copy."""

    def spell(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\n -~]", spell, json.dumps(value, ensure_ascii=False, indent=indent))


@lru_cache(256)
def coloured(code: str, language: str) -> Markup:
    if len(code) > _MAX_COLOURED_CHARS:
        return escape(code)
    html = pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    return Markup(html.rstrip("\n"))
