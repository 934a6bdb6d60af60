"""The type of options that take a duration, written as in a rollout plan."""

import re

import click

from skillramp.core.durations import seconds
from skillramp.core.formats.validation import schema


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if not re.match(schema("plan")["properties"]["window"]["pattern"], value):
            self.fail(f"{value!r} has no unit: write 30s, 10m, 1h30m or 90d", param, ctx)
        return seconds(value) or self.fail("it must be more than zero", param, ctx)
