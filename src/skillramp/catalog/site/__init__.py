"""The pages that people read. Each module here declares some with `@page`."""

import pkgutil
from importlib import import_module

from flask import Flask

from skillramp.catalog.site.frame import error_page, site
from skillramp.catalog.site.signing_in import Cookie

__all__ = ["error_page", "install"]


def install(app: Flask) -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    app.session_interface = Cookie()
    app.config.update(
        SESSION_COOKIE_NAME="skillramp",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=Cookie.LIFE_S,
        # A rollout's page may be open for hours before its button is needed.
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.register_blueprint(site)
