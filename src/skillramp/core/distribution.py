"""Tells which of the two distributions is installed: the full one, or the slim client."""

import json
from importlib import metadata

SLIM = "skillramp-client"


def installed() -> metadata.Distribution:
    """Returns the full distribution if it is installed, and otherwise the slim client."""
    return next(iter(metadata.distributions(name="skillramp")), None) or metadata.distribution(SLIM)


def is_slim() -> bool:
    return installed().name == SLIM


def full_requirement() -> str:
    """Returns the pip requirement for the full skillramp, from the slim client's own source."""
    record = json.loads(installed().read_text("direct_url.json") or "{}")
    if commit := record.get("vcs_info", {}).get("commit_id"):
        return f"git+{record['url']}@{commit}"
    if "dir_info" in record:
        return str(record["url"]).removesuffix("/client")
    return "git+https://HOST/ORG/skillramp.git"
