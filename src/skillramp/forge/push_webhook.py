"""Checks that a push webhook comes from the forge, which knows a shared secret."""

import hashlib
import hmac
from collections.abc import Callable


def is_authentic(secret: str, header: Callable[[str], str | None], body: bytes) -> bool:
    """GitHub signs the body with the secret, and GitLab sends the secret itself."""
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    expected = {"X-Hub-Signature-256": signature, "X-Gitlab-Token": secret}
    # WSGI decodes a header's bytes as Latin-1.
    return any(
        hmac.compare_digest((header(name) or "").encode("latin-1", "replace"), value.encode())
        for name, value in expected.items()
    )
