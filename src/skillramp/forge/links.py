"""Builds links into the marketplace's repository on GitHub or GitLab."""

import re
from dataclasses import dataclass
from urllib.parse import quote, urlencode

_ORIGIN = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://)?(?:[^@/]+@)?(?P<host>[\w-][\w.-]*)(?P<port>:\d+(?=/))?"
    r"(?(scheme)/|:/?)(?P<path>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?/?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class RepositoryLinks:
    url: str
    branch: str
    is_gitlab: bool

    @property
    def name(self) -> str:
        """Returns the repository's path on its host, such as acme/skills."""
        return self.url.split("/", 3)[3]

    def commit(self, sha: str) -> str:
        return self._page(f"commit/{sha}")

    def folder(self, path: str) -> str:
        return self._file_page("tree", path)

    def edit_file(self, path: str) -> str:
        return self._file_page("edit", path)

    def delete_file(self, path: str) -> str:
        # GitLab has no page for this. Its Delete button is on the file's own page.
        return self._file_page("blob" if self.is_gitlab else "delete", path)

    def new_file(self, path: str, text: str) -> str:
        keys = ("file_name", "content") if self.is_gitlab else ("filename", "value")
        query = urlencode(dict(zip(keys, (path, text), strict=True)))
        return self._page(f"new/{quote(self.branch)}?{query}")

    def pull_request(self, number: int) -> str:
        return self._page(f"merge_requests/{number}" if self.is_gitlab else f"pull/{number}")

    def new_pull_request(self) -> str:
        return self._page("merge_requests/new" if self.is_gitlab else "compare")

    def _file_page(self, action: str, path: str) -> str:
        return self._page(f"{action}/{quote(self.branch)}/{quote(path)}")

    def _page(self, path: str) -> str:
        return f"{self.url}/-/{path}" if self.is_gitlab else f"{self.url}/{path}"


def repository(origin: str | None, branch: str | None, forge: str | None) -> RepositoryLinks | None:
    """Returns None unless the host's name, or else `forge` from catalog.yaml, tells its kind."""
    if (found := _ORIGIN.fullmatch(origin or "")) is None:
        return None
    host, scheme = found["host"].lower(), (found["scheme"] or "ssh").lower()
    if host in ("github.com", "ssh.github.com"):
        address, forge = "https://github.com", "github"
    elif host in ("gitlab.com", "altssh.gitlab.com"):
        address, forge = "https://gitlab.com", "gitlab"
    else:
        # The port of an SSH address says nothing about the web server's.
        is_web = scheme.startswith("http")
        address = f"{scheme}://{host}{found['port'] or ''}" if is_web else f"https://{host}"
        forge = forge or ("gitlab" if "gitlab" in host else None)
    url = f"{address}/{found['path']}"
    return RepositoryLinks(url, branch or "HEAD", forge == "gitlab") if forge else None
