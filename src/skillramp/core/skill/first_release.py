"""Keeps a skill loadable for clients of the first release, which refuse a key they do not know.

An archive gives them skill.yaml with the later keys blanked out, and holds the author's own bytes
in the comment of that zip entry. Neither key changes how such a client runs the skill. A release's
digest covers the result, so the output for a given manifest must never change.
"""

import re
from collections.abc import Iterator, Mapping

import yaml

from skillramp.core.skill.layout import MANIFEST_FILES

_MAY_HAVE_A_LATER_KEY = re.compile(rb"""(read[-_]only|agent)["']?\s*:""", re.IGNORECASE)
_MAX_COMMENT_BYTES = 0xFFFF  # the zip format's limit
_COMMA = re.compile(r"\s*,")


def files_for_first_release(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Returns the manifest without its later keys, by path, or {} if it has none."""
    return {
        path: plain
        for path, raw in files.items()
        if path.lower() in MANIFEST_FILES
        and len(raw) <= _MAX_COMMENT_BYTES
        and _MAY_HAVE_A_LATER_KEY.search(raw)
        and (plain := _without_later_keys(raw))
    }


def _without_later_keys(raw: bytes) -> bytes | None:
    """Overwrites those keys with spaces, so that every other line stays as it was reviewed."""
    # Manifests are also read as UTF-16, but the search for a later key finds none in that.
    original = text = raw.decode("utf-8-sig")
    try:
        # Not the C parser, whose positions in the text depend on the version of libyaml.
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError:
        return None
    for document in documents:
        for start, end in _later_keys(document):
            end = comma.end() if (comma := _COMMA.match(text, end)) else end
            text = text[:start] + re.sub(r"[^\r\n]", " ", text[start:end]) + text[end:]
    return None if text == original else text.encode()


def _later_keys(node: yaml.Node, later: str = "read_only") -> Iterator[tuple[int, int]]:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name = key.value.strip().lower().replace("-", "_")
        if name == later and value.end_mark.index > key.start_mark.index:  # not a YAML alias
            yield key.start_mark.index, value.end_mark.index
        elif name == "access":
            yield from _later_keys(value, "agent")
