"""The way out of a company's network: which proxy to take, and which authorities to trust.

httpx can read the proxy variables itself, but it fails on one that it does not understand, even if
the request would not use it.
"""

import ipaddress
import os
import re
import ssl
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import httpx


def http_client(url: str, **options: Any) -> "httpx.Client":
    """Returns a client for requests to this address. Raises `SkillrampError` for a bad setting."""
    import httpx

    from skillramp.core.errors import SkillrampError

    proxy = None if options.get("transport") else proxy_for(url)
    try:
        return httpx.Client(proxy=proxy, verify=_authorities(url), trust_env=False, **options)
    except (ValueError, httpx.InvalidURL):
        # The message would quote the proxy's address, with its password.
        raise SkillrampError(
            "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http://, https:// or "
            f"socks5:// address. If {urlsplit(url).hostname} needs no proxy, add it to NO_PROXY"
        ) from None
    except OSError as error:
        raise SkillrampError(f"cannot read the certificates in SSL_CERT_FILE: {error}") from None


def proxy_for(address: str) -> str | None:
    """Returns the address of the proxy that the environment or the system gives for this one."""
    url, proxies = urlsplit(address), getproxies()
    proxy, host = proxies.get(url.scheme) or proxies.get("all"), url.hostname or ""
    if not proxy:
        return None
    proxy = re.sub("^socks:", "socks5:", proxy) if "://" in proxy else f"http://{proxy}"
    port = url.port or (443 if url.scheme == "https" else 80)
    excepted = proxies.get("no", "").lower().replace(",", " ").split()
    if proxy.startswith("socks"):  # it leads to another machine, where loopback means that one
        excepted += ["localhost", "127.0.0.0/8", "::1"]
    is_direct = any(_covers(entry, host, port) for entry in excepted) or proxy_bypass(host)
    return None if is_direct else proxy


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a range of addresses, or a domain or URL with any port."""
    with suppress(ValueError):
        network = ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
        return ipaddress.ip_address(host) in network
    with suppress(ValueError):
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        domain = (named.hostname or "").lstrip("*.")
        return entry == "*" or (f".{host}".endswith(f".{domain}") and named.port in (None, port))
    return False


def _authorities(url: str) -> ssl.SSLContext:
    if not url.lower().startswith("https:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    if file or folder:
        context.load_verify_locations(file, folder)
    return context
