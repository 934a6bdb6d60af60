"""System programs that some tests need."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip on a user's machine. CI installs everything, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")
