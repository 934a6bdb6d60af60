"""Decides whether a client and a server can work together. It needs only the standard library.

Both send their protocol's number in a header. The server checks it before it acts on a request,
and serves a caller that sends none. The client checks too, since a server up to 0.2.0 does not.
"""

HEADER = "Skillramp-Protocol"
# Raise this when the client needs something that the last release's server cannot do.
PROTOCOL = 3
# Raise this when the server can no longer serve the clients of an earlier protocol.
OLDEST_CLIENT = 3


def why_incompatible(*, client: str, server: str | None) -> str | None:
    """Returns a line that says which side to upgrade, given their headers, or None if neither."""
    if server is None:
        return f"upgrade the server: it sends no {HEADER} header, so it runs 0.2.0 or older"
    speaks = f"the client speaks protocol {_number(client)}, and the server {_number(server)}"
    if _number(client) > _number(server):
        return f"upgrade the server: {speaks}"
    return f"upgrade skillramp here: {speaks}" if _number(client) < OLDEST_CLIENT else None


def _number(header: str) -> int:
    return int(header) if header.isdecimal() and len(header) < 10 else 0
