"""Chooses the reader's language, and formats numbers and times in it."""

import io
from datetime import timedelta
from functools import cache
from importlib import resources
from typing import Any

from babel import Locale
from babel.dates import format_timedelta
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.support import NullTranslations, Translations
from babel.units import format_unit
from flask import request

from skillramp.core.reasons import Reason

# The locale for each language that a browser may ask for. It also names a file in locale/.
LOCALES = {"en": "en", "zh": "zh_Hans"}
NAMES = {tag: Locale.parse(name).language_name for tag, name in LOCALES.items()}

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def locale() -> str:
    wanted = (tag.lower()[:3].rstrip("-_") for tag, weight in request.accept_languages if weight)
    return next((LOCALES[tag] for tag in wanted if tag in LOCALES), "en")


@cache
def translations(name: str) -> NullTranslations:
    if name == "en":
        return NullTranslations()
    compiled = io.BytesIO()
    with (resources.files(__package__) / "locale" / f"{name}.po").open("rb") as source:
        write_mo(compiled, read_po(source))
    compiled.seek(0)
    return Translations(compiled)


def gettext(message: str, **values: object) -> str:
    return translations(locale()).gettext(message) % values


def sentence(text: Reason | str, code: Reason | dict[str, Any] | None = None) -> str:
    """Renders a reason in the reader's language. A text that was stored with no code stays."""
    found = Reason(**code) if isinstance(code, dict) else code or text
    return found.render(locale().partition("_")[0]) if isinstance(found, Reason) else found


def span(seconds: float) -> str:
    """Formats a duration in up to two units, so that 1h30m is not rounded to one hour or two."""
    rest = max(round(seconds), 0)
    parts: list[tuple[int, str]] = []
    for unit, size in _UNITS.items():
        amount, rest = divmod(rest, size)
        if amount or parts or size == 1:
            parts.append((amount, f"duration-{unit}"))
    shown = [parts[0], *(part for part in parts[1:2] if part[0])]
    return " ".join(format_unit(*part, "short", locale=locale()) for part in shown)


def ago(seconds: float) -> str:
    if seconds < 5:
        return gettext("just now")
    return format_timedelta(
        timedelta(seconds=-seconds), threshold=1, add_direction=True, locale=locale()
    )


def number(value: float | None) -> str:
    if value is None:
        return "—"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure(evidence: float) -> str:
    """Formats evidence in the same way as a rollout's verdict does."""
    return ">1,000,000" if evidence >= 1e6 else "<0.1" if evidence < 0.05 else f"{evidence:,.1f}"


def rate(fraction: float | None) -> str:
    """Formats a fraction as a percentage. A tiny one is never rounded to 0%."""
    if fraction is None:
        return "—"
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:.1%}".replace(".0%", "%")
