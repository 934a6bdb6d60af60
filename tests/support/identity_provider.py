"""A real OpenID provider on loopback, and a browser's way through it."""

import httpx
import oidc_provider_mock
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode

from tests.support.wsgi import Listener

SETTINGS = {
    "teams": {"commerce": {"groups": ["eng-commerce"]}, "support": {"groups": ["helpdesk"]}},
    "sign_in": {"client_id": "skillramp", "operators": ["platform"], "auditors": ["security"]},
}
ENVIRONMENT = {"AUTHLIB_INSECURE_TRANSPORT": "1", "SKILLRAMP_OIDC_SECRET": "client-secret"}

# The provider's last release for Python 3.11 was written for an older Authlib. These lines give it
# the names that Authlib has changed since.
FlaskOAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
FlaskOAuth2Request.data = property(lambda request: request.payload.data)
OpenIDCode.resolve_client_private_key = lambda grant, _: RSAKey.import_key(
    grant.get_jwt_config(None)["key"]
)
OpenIDCode.get_client_claims = lambda grant, _: {"iss": grant.get_jwt_config(None)["iss"]}


class IdentityProvider:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_nonce=True)
        self._listener = Listener(self.app)
        self.url = self._listener.url
        self._http = httpx.Client(base_url=self.url)

    def close(self):
        self._http.close()
        self._listener.close()

    def settings(self, **sign_in):
        """Returns a catalog.yaml that uses this provider."""
        return SETTINGS | {"sign_in": SETTINGS["sign_in"] | {"issuer": self.url} | sign_in}

    def user(self, subject, *groups, **claims):
        claims = {"email": f"{subject}@example.com", "groups": groups} | claims
        self._http.put(f"/users/{subject}", json=claims).raise_for_status()
        return subject

    def authorize(self, browser, subject, wanted="/", **form):
        """Starts a sign-in with a test client, and returns the URL of its callback."""
        there = browser.get("/sign-in/provider", query_string={"next": wanted}).location
        return self._http.post(there, data={"sub": subject} | form).headers["Location"]

    def sign_in(self, catalog, subject):
        browser = catalog.app.test_client()
        answer = browser.get(self.authorize(browser, subject))
        assert answer.status_code == 303, answer.text
        return browser
