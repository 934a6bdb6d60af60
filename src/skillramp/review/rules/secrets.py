"""A skill's files must not contain a secret, since a release is kept and served forever.

The rule knows the shapes of many providers' keys, private keys and signed tokens, and looks for a
random-looking value given to a name such as `api_key` or `password`, or placed in a URL. It reads
`tests/` too, and never prints what it found.

These pass: a placeholder such as `ghp_xxxxxxxx...`, a value that counts up as `a1b2c3...` does, a
Slack token or webhook that is too short to be one, a private key's header with no key after it,
and a token that only marks a place or a request, such as `next_page_token`.

This is an aid to a human reviewer: a key that is split, encoded or of an unknown shape
gets through.
"""

from collections.abc import Iterator
from itertools import islice

from skillramp.core.secrets import find_secrets
from skillramp.review.change import Change
from skillramp.review.finding import Fault

_HELP = "revoke it, remove it from every commit, and read it from a variable named in `access.env`"


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        for path, raw in skill.package.files.items():
            # Keys are ASCII, and without its zero bytes UTF-16 reads as that too.
            text = raw.replace(b"\0", b"").decode("latin-1")
            kinds: dict[int, str] = {}
            for offset, kind in islice(find_secrets(text), 50):
                kinds.setdefault(text.count("\n", 0, offset) + 1, kind)
            for line, kind in kinds.items():
                message = f"this looks like a secret ({kind})"
                yield skill.fault_in(path, line, message=message, help=_HELP)
