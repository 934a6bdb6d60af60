"""The headers in which a catalog speaks of the caller's token. They need only the standard library.

A status of 401 proves nothing, since a proxy may send it, or may have replaced the token on its
way. So the catalog's own refusal has a header that says which token it refused, and why:

    Skillramp-Token-Refused: revoked 5d41402a

Only on that answer may a client give up what the token gave it. `Api` raises `TokenRefused` for it,
and code that reads a response itself passes the header's value to `why_refused`.
"""

REFUSED_HEADER = "Skillramp-Token-Refused"
# On every response to a token that will expire: when, in whole seconds since 1970.
EXPIRES_HEADER = "Skillramp-Token-Expires"

_WARN_S = 7 * 86400


def refusal(why: str, token: str) -> str:
    """Returns the value of `REFUSED_HEADER`."""
    import hashlib  # too slow to import for every hook

    return f"{why} {hashlib.sha256(token.encode(errors='replace')).hexdigest()[:8]}"


def why_refused(header: str | None, token: str | None) -> str | None:
    """Returns revoked, expired, unknown or suspended if the catalog refused this very token."""
    value = (header or "").strip()
    why = value.partition(" ")[0]
    return why if token and why.isalpha() and value == refusal(why, token) else None


def expiry_warning(url: str, expires_at: float | None, now: float) -> str | None:
    """Returns the sentence to show during a token's last week, and None before it."""
    if expires_at is None or expires_at - now > _WARN_S:
        return None
    days = round((expires_at - now) / 86400)
    when = f"in {days} days" if days > 1 else "in about a day" if days == 1 else "within hours"
    return f"your token for {url} expires {when}: get a new one with `skillramp login`."
