"""Recognises what looks like a secret: review refuses it, and `feedback --share` hides it."""

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise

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
        "skillramp token": r"\bskr_[\w-]{43}",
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

_SUSPECT = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(-{1,5}BEGIN [A-Z ]{0,20}PRIVATE KEY.*?(?:-END [A-Z ]{1,40}-{1,5}|\Z))",
        r"(?:(?:api|access|secret|private).?key|secret|token|passw(?:or)?d|passphrase|_pass|pwd"
        r"|密码|口令|密钥|令牌)(?:_\w{1,20})?[\"']?[ \t]{0,9}[:=：][ \t]{0,9}"
        r"(\"[^\"\n]{1,500}\"|'[^'\n]{1,500}'|[!-~]{4,})",
        r"(?:--(?:password|token|api-key) +|\bpassword is +|密码[是为] *)([!-~]{4,})",
        r"(?:\bbearer|authorization: *(?:basic|token)) +([\w.+/=~-]{12,})",
        r"://[^\s:/@]{0,64}:([^\s/]{1,200})@",
    )
]
_LONG_WORD = re.compile(r"[A-Za-z0-9+_-]{32,}={0,2}")
_REST_OF_WORD = re.compile(r"\.?[\w+/=-]+(?:\.[\w+/=-]+)*", re.ASCII)


def find_secrets(text: str) -> Iterator[tuple[int, str]]:
    """Yields the offset and the kind of each likely secret. A placeholder is none."""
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


def redact(text: str) -> tuple[str, int]:
    """Returns the text with `[redacted]` in place of what may be secret, and how often that was.

    It hides more than `find_secrets` finds, since hiding too much costs little.
    """
    spans = [found.span(1) for pattern in _SUSPECT for found in pattern.finditer(text)]
    spans += [found.span() for found in _LONG_WORD.finditer(text) if _looks_random(found[0])]
    for found in (each for _, pattern in _SHAPES for each in pattern.finditer(text)):
        rest = _REST_OF_WORD.match(text, found.end())  # a shape may be only a key's beginning
        spans.append((found.start(), rest.end() if rest else found.end()))
    kept, position = list[str](), 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept.append(text[position:start])
        position = max(position, end)
    return "[redacted]".join([*kept, text[position:]]), len(kept)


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
