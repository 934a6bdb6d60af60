"""The pages that people read."""

from flask import Flask, Response


def install(app: Flask) -> None:
    """Registers the blueprint `site`."""


def error_page(status: int, message: str) -> Response:
    return Response(message, mimetype="text/plain")
