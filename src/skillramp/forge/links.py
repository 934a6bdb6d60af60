"""Builds links into the marketplace's repository, if it is hosted on GitHub."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlencode

_ORIGIN = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?github\.com(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?", re.IGNORECASE
)


@dataclass(frozen=True)
class GitHub:
    url: str
    branch: str

    def commit(self, sha: str) -> str:
        return f"{self.url}/commit/{sha}"

    def folder(self, path: str) -> str:
        return f"{self.url}/tree/{quote(self.branch)}/{quote(path)}"

    def edit_file(self, path: str) -> str:
        return f"{self.url}/edit/{quote(self.branch)}/{quote(path)}"

    def delete_file(self, path: str) -> str:
        return f"{self.url}/delete/{quote(self.branch)}/{quote(path)}"

    def new_file(self, path: str, text: str) -> str:
        return f"{self.url}/new/{quote(self.branch)}?{urlencode({'filename': path, 'value': text})}"


def github(origin: str | None, branch: str | None) -> GitHub | None:
    found = _ORIGIN.fullmatch(origin or "")
    return GitHub(f"https://github.com/{found[1]}", branch or "HEAD") if found else None
