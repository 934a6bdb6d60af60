"""The HTTP API. Each module here declares its routes with `@route`."""

import pkgutil
from importlib import import_module

from flask import Blueprint

from skillramp.catalog.api.routes import ROUTES


def blueprint() -> Blueprint:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    api = Blueprint("api", __name__)
    for route in ROUTES:
        api.add_url_rule(route.path, route.function.__name__, route, methods=[route.method])
    return api
