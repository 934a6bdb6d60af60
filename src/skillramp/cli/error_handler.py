"""Turns a command's failure into one message and an exit code."""

import tempfile
import traceback

from skillramp.cli.output import warn
from skillramp.core.errors import Refused, SkillrampError


def report_failure(error: Exception) -> int:
    """Prints what went wrong, and returns the exit code. A bug's traceback goes to a log file."""
    if isinstance(error, SkillrampError | OSError):
        warn(f"error: {error}")
        return 1 if isinstance(error, Refused) else 2
    if isinstance(error, ModuleNotFoundError):
        from skillramp.core import distribution

        if distribution.is_slim():
            warn(
                f"error: this needs the full skillramp, and only {distribution.SLIM} is installed\n"
                f"  help: run `pip uninstall {distribution.SLIM}`, "
                f'then `pip install "{distribution.full_requirement()}"`\n'
                "  help: to manage a catalog's server from here, set SKILLRAMP_URL"
            )
            return 2
    with tempfile.NamedTemporaryFile("w", prefix="skillramp-", suffix=".log", delete=False) as log:
        traceback.print_exception(error, file=log)
    warn(f"error: skillramp has a bug ({error!r:.200}). The details are in {log.name}")
    return 2
