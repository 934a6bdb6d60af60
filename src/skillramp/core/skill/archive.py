"""Packs a release into a reproducible zip, whose hash identifies its content, and unpacks it."""

import hashlib
import io
import stat
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

from skillramp.core.errors import Refused
from skillramp.core.skill.layout import check_files, link_refused

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# zipfile has no one exception for bytes that it cannot read.
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, OverflowError, EOFError)


def digest_of(archive: bytes) -> str:
    return "sha256:" + hashlib.sha256(archive).hexdigest()


def pack(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    """Returns an uncompressed zip, because compression would make the digest vary by machine."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(files):
            entry = zipfile.ZipInfo(path)
            entry.create_system = 3  # Unix, so that the mode below is read
            entry.external_attr = (stat.S_IFREG | (0o755 if path in executable else 0o644)) << 16
            archive.writestr(entry, files[path])
    return buffer.getvalue()


def unpack(archive: bytes, label: str) -> tuple[dict[str, bytes], frozenset[str]]:
    """Returns an archive's files and the names of the executable ones. Refuses unsafe paths."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            entries = [entry for entry in opened.infolist() if not entry.filename.endswith("/")]
            check_files(label, {entry.filename: entry.file_size for entry in entries})
            if any(entry.compress_type not in _METHODS for entry in entries):
                raise zipfile.BadZipFile("unknown compression")
            modes = {entry.filename: entry.external_attr >> 16 for entry in entries}
            for path, mode in modes.items():
                if stat.S_ISLNK(mode):
                    raise link_refused(f"{label}/{path}")
            # Some stored releases hold the author's skill.yaml in its entry's comment. The entry
            # itself is then a copy that lacks `read_only` and `access.agent`.
            files = {path: opened.getinfo(path).comment or opened.read(path) for path in modes}
    except _READ_ERRORS as error:
        raise Refused(f"the archive of {label} is damaged: {error}") from None
    return files, frozenset(path for path, mode in modes.items() if mode & stat.S_IXUSR)


def write_files(target: Path, files: Mapping[str, bytes], executable: Collection[str] = ()) -> None:
    for path, content in files.items():
        file = target / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        if path in executable:
            file.chmod(0o755)
