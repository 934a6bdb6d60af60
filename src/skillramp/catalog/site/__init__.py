"""The website: server-rendered pages for browsing skills and operating rollouts."""

import pkgutil
from importlib import import_module

from flask import Flask

from skillramp.catalog.auth.access import Cookie
from skillramp.catalog.site import pages
from skillramp.catalog.site.rendering import error_page, site
from skillramp.core import limits

__all__ = ["error_page", "install"]


def install(app: Flask) -> None:
    for module in pkgutil.iter_modules(pages.__path__):
        import_module(f"{pages.__name__}.{module.name}")
    app.session_interface = Cookie()
    app.config.update(
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=limits.TOKEN_SIGN_IN_S,
        # A rollout's page may be open for hours before its button is needed.
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.register_blueprint(site)
