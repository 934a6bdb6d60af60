"""Signs a person in with OpenID Connect: the authorization code flow with PKCE, through Authlib."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import structlog
from werkzeug import Response

from skillramp.catalog.store.people import Person
from skillramp.core.errors import Refused, SkillrampError
from skillramp.core.reasons import reason
from skillramp.core.settings import SignInSettings

if TYPE_CHECKING:
    from authlib.integrations.flask_client import FlaskOAuth2App

TIMEOUT_S = 10
# A provider that hangs must not take up all the threads that agents' requests need.
_CALLS_TO_PROVIDER = threading.BoundedSemaphore(3)

log = structlog.get_logger()


def redirect_to_provider(settings: SignInSettings, callback_url: str) -> Response:
    """Returns the redirect to the provider, and keeps its state and nonce in the cookie."""
    with _client(settings) as client:
        # Some providers send groups only for this scope, and others refuse a scope that they lack.
        offered = client.load_server_metadata().get("scopes_supported", ())
        usual = ("profile", "email", *(["groups"] if "groups" in offered else []))
        scopes = dict.fromkeys(("openid", *(settings.scopes or usual)))
        return client.authorize_redirect(callback_url, scope=" ".join(scopes))


def returning_person(settings: SignInSettings) -> tuple[Person, list[str]]:
    """Verifies the provider's answer in the current request.

    Returns who signed in, and the names of the claims for groups that the provider did not send.
    """
    wanted = settings.groups_claim
    wanted = (wanted,) if isinstance(wanted, str) else wanted
    with _client(settings) as client:
        token = client.authorize_access_token()
        if "id_token" not in token:
            raise Refused(reason("sign_in_failed", cause="no ID token"))
        claims = dict(token["userinfo"])
        is_complete = _name(claims) and all(_claim(claims, each) is not None for each in wanted)
        if not is_complete and "userinfo_endpoint" in client.server_metadata:
            claims = {**client.userinfo(token=token), **claims}
    # The name becomes part of a token's name, which must fit in one segment of a URL.
    name = re.sub(r"^\.|[\x00-\x1f/]", "_", _name(claims) or str(claims["sub"]))[:100]
    found = {each: _claim(claims, each) for each in wanted}
    missing = [each for each, value in found.items() if value is None]
    # Entra's sign for too many groups. They are unknown, which is not the same as none.
    if any(each in claims.get("_claim_names", ()) for each in missing):
        log.warning("sign-in refused", person=name, cause="too many groups for the ID token")
        raise Refused(reason("sign_in_too_many_groups", name=name))
    lists = (each if isinstance(each, list) else [each] for each in found.values() if each)
    groups = sorted({str(group) for each in lists for group in each})
    return Person(settings.issuer, str(claims["sub"]), name, tuple(groups)), missing


def _claim(claims: Any, name: str) -> Any:
    """Returns the claim of this name, or else the one that its dots lead to, or None."""
    if not isinstance(claims, Mapping):
        return None
    if name == "email" and claims.get("email_verified") in (False, "false"):
        return None  # anyone could claim an address that is not verified
    if name in claims or "." not in name:
        return claims.get(name)
    # A part may have dots of its own, as a client's id in Keycloak's `resource_access` can.
    outer = (each for each in claims if name.startswith(f"{each}."))
    inner = (_claim(claims[each], name.removeprefix(f"{each}.")) for each in outer)
    return next((each for each in inner if each is not None), None)


def _name(claims: Mapping[str, Any]) -> str:
    """Returns the name for the audit log."""
    return str(_claim(claims, "email") or claims.get("preferred_username") or "")


@contextlib.contextmanager
def _client(settings: SignInSettings) -> Iterator["FlaskOAuth2App"]:
    """Yields a client that reads the provider's keys afresh, and explains its failures."""
    # Imported here, so that local commands and catalogs without a provider do not load them.
    import requests
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.base_client import MismatchingStateError
    from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App

    if not _CALLS_TO_PROVIDER.acquire(timeout=0.5):
        raise SkillrampError(reason("provider_busy"))
    try:
        yield FlaskOAuth2App(
            FlaskIntegration("provider"),
            "provider",
            client_id=settings.client_id,
            client_secret=os.environ.get("SKILLRAMP_OIDC_SECRET", "").strip() or None,
            server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "default_timeout": TIMEOUT_S},
        )
    except MismatchingStateError:
        raise Refused(reason("sign_in_outdated")) from None
    except AuthlibBaseError as error:
        log.warning("sign-in failed", error=error.error, cause=str(error.description)[:500])
        # Anyone can put text in the callback's URL, so the page shows only a short error code.
        code = re.sub(r"\W.*", "", str(error.error), flags=re.S | re.A)[:40]
        raise Refused(reason("sign_in_failed", cause=code)) from None
    except requests.RequestException as error:
        log.warning("sign-in failed", issuer=settings.issuer, cause=str(error))
        raise SkillrampError(reason("provider_unreachable")) from None
    finally:
        _CALLS_TO_PROVIDER.release()
