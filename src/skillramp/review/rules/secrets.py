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

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import islice, pairwise

from skillramp.review.change import Change
from skillramp.review.finding import Fault

# Only their patterns are used: the library's own scan would send a key to its provider to try it.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "azure_storage_key": "AzureStorageKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "mailchimp": "MailchimpDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
}
_SHAPES = [
    (detector.secret_type, pattern)
    for module, name in _DETECTORS.items()
    for detector in [getattr(import_module(f"detect_secrets.plugins.{module}"), name)]
    for pattern in detector.denylist
] + [
    (kind, re.compile(pattern, re.ASCII))
    for kind, pattern in {
        "API key": r"\bsk-(?:(?:ant|proj|svcacct|or)-[\w-]{32}|[A-Za-z0-9]{32})",
        "Google API key": r"\bAIza[\w-]{35}",
        "access token": r"\b(?:github_pat_\w{50}|(?:hf|npm)_[A-Za-z0-9]{34})",
        "signed token": r"\beyJ[\w-]{10,500}\.eyJ[\w-]{10,1000}\.[\w-]{40}",
    }.items()
]
_KEY_HEADER = re.compile(r"-BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{20,}")
_ASSIGNED = re.compile(
    r"(?:(?:api.?key|access.?key|secret(?:.?key)?|token|passw(?:or)?d)[\"']?[ \t]{0,9}[:=]"
    r"[ \t]{0,9}[\"']?|\bbearer |://[\w.-]{1,64}:)([\w+/=!#%^&*-]{16,200})(?![\w.(])",
    re.IGNORECASE | re.ASCII,
)
_PLACEHOLDER = re.compile(
    r"x{6}|0{12}|your[_-]|example|placeholder|redacted|123e4567-e89b-|550e8400-e29b-", re.IGNORECASE
)
# The whole name must fit, because FACEBOOK_PAGE_TOKEN is a secret. Such a one starts with EAA.
_NAMES_NO_SECRET = re.compile(
    r"(?<![\w-])-{0,2}(?:(?:next|prev|previous|start|starting)[_-]?(?:page|sync)?"
    r"|page|paging|pagination|continuation|cursor|idempotency|client[_-]?request)[_-]?\Z",
    re.IGNORECASE | re.ASCII,
)
_WRAPS_AROUND = ("90", "fa", "za", "FA", "ZA")
# Some patterns take quadratic time, so a file is read in overlapping pieces.
_PIECE, _OVERLAP = 8000, 2000
_HELP = "revoke it, remove it from every commit, and read it from a variable named in `access.env`"


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        for path, raw in skill.package.files.items():
            # Keys are ASCII, and without its zero bytes UTF-16 reads as that too.
            text = raw.replace(b"\0", b"").decode("latin-1")
            kinds: dict[int, str] = {}
            for offset, kind in islice(_keys(text), 50):
                kinds.setdefault(text.count("\n", 0, offset) + 1, kind)
            for line, kind in kinds.items():
                message = f"this looks like a secret ({kind})"
                yield skill.fault_in(path, line, message=message, help=_HELP)


def _keys(text: str) -> Iterator[tuple[int, str]]:
    for start in range(0, len(text), _PIECE):
        piece = text[start : start + _PIECE + _OVERLAP]
        for kind, pattern in _SHAPES:
            for found in pattern.finditer(piece):
                if not _is_made_up(found[0]) and not _is_too_short_for_slack(found[0]):
                    yield start + found.start(), kind
        for found in _KEY_HEADER.finditer(piece):
            if any(map(_is_key_material, _BASE64.findall(piece, found.end(), found.end() + 200))):
                yield start + found.start(), "private key"
        for found in _ASSIGNED.finditer(piece):
            if _looks_random(found[1]) and not _is_made_up(found[1].lower()):
                is_position = found[0].lower().startswith("token") and _NAMES_NO_SECRET.search(
                    text, max(0, start + found.start() - 30), start + found.start()
                )
                if not is_position or found[1].startswith("EAA"):
                    yield start + found.start(), "password or token"


def _is_made_up(value: str) -> bool:
    """Returns whether it is a placeholder, or its letters and its digits nearly all count up."""
    after_words = re.sub("^(?:[a-z]{1,8}[_-])+", "", value)  # such as sk_test_
    runs = (re.findall(each, after_words) for each in ("[a-z]", "[A-Z]", "[0-9]"))
    pairs = [pair for run in runs for pair in pairwise(run)]
    breaks = sum(ord(b) - ord(a) not in (0, 1) and a + b not in _WRAPS_AROUND for a, b in pairs)
    return bool(_PLACEHOLDER.search(value)) or breaks <= min(10, len(pairs) / 5)


def _is_too_short_for_slack(value: str) -> bool:
    """Slack's patterns take any length, though a real webhook ends in 24 characters."""
    if "hooks.slack.com" in value.lower():
        return len(value.rpartition("/")[2]) < 16
    return value.lower().startswith("xox") and len(value) < 24


def _is_key_material(text: str) -> bool:
    """Returns whether base64 text has the mix of characters of a key, and not of a word or path."""
    capitals = sum(map(str.isupper, text))
    mixed = 4 * capitals >= len(text) and (len(text) >= 40 or not text.isalpha())
    return not _PLACEHOLDER.search(text) and (
        mixed or text.startswith("MII") or _looks_random(text)
    )


def _looks_random(value: str) -> bool:
    """Returns whether it often switches between letters and digits, as keys do and words do not."""
    switches = sum(a.isdigit() != b.isdigit() for a, b in pairwise(value) if (a + b).isalnum())
    return switches >= max(5, len(value) / 8) and len(set(value)) >= 10
