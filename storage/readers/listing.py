"""Find the recordings in a folder, a zip or any fsspec location, passing over stray files."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from fsspec.core import url_to_fs

_RECORDING = {
    "ims": r"\d{4}(\.\d\d){5}(\.txt)?",
    "femto": r"acc_\d+\.csv",
    "labels": r"labels?\.(csv|tsv|txt)",
    "table": r"(?!temp_|readme|read_me|licen[cs]e|notes?\.|changelog|labels?\.)"
    r"(.*\.(csv|tsv|txt|dat|parquet|pq|np[yz]|mat)|[^.]*\d[\d._-]*)",
}
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX|~\$)|\.zarr/")


@dataclass(frozen=True)
class Entry:
    """A recording: its name within the source, and how to reach it."""

    name: str
    size: int
    stamp: str
    source: str = ""
    path: str = ""
    member: str = ""  # within the zip at `path`

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with url_to_fs(self.source)[0].open(self.path) as file:
            if not self.member:
                yield file
                return
            with ZipFile(file) as archive, archive.open(self.member) as member:
                yield member

    def digest(self, size: int) -> str:
        """A short hash of the first `size` bytes."""
        state = hashlib.sha256()
        with self.open() as file:
            for start in range(0, size, 2**23):
                state.update(file.read(min(2**23, size - start)))
        return state.hexdigest()[:32]


def _files(fs: Any, root: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every file below `root`, through links to folders too, unless they lead back up."""
    for path, info in fs.find(root, detail=True).items():
        if not info.get("islink"):
            yield path, info if info["size"] is not None else fs.info(path)  # HTTP lists no sizes
        elif os.path.isfile(path):
            target = os.stat(path)
            yield path, {"size": target.st_size, "mtime": target.st_mtime}
        elif fs.isdir(path) and (real := os.path.realpath(path)) not in (
            chain := (*above, os.path.realpath(root))
        ):
            yield from (
                (path + inner.removeprefix(real), found) for inner, found in _files(fs, real, chain)
            )


def _walk(source: str) -> Iterator[Entry]:
    fs, root = url_to_fs(source, skip_instance_cache=True)
    if not fs.exists(root):
        raise FileNotFoundError(f"the source {source} does not exist")
    for path, info in _files(fs, root):
        name = path.removeprefix(root).strip("/")
        stamp = next(
            (
                info[key]
                for key in ("ETag", "mtime", "Last-Modified", "CRC", "updated", "modify")
                if key in info
            ),
            "",
        )
        whole = Entry(name or path.rpartition("/")[2], info["size"] or 0, str(stamp), source, path)
        if not path.lower().endswith(".zip"):
            yield whole
            continue
        try:
            with fs.open(path) as file, ZipFile(file) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
        except BadZipFile:
            yield whole  # to be refused by name
            continue
        for member in members:
            inside = f"{name[:-4]}/{member.filename}".lstrip("/")
            yield Entry(inside, member.file_size, str(member.CRC), source, path, member.filename)


def list_recordings(
    source: str, format: str, include: str = "*", exclude: Sequence[str] = ()
) -> list[Entry]:
    """The recordings that match `include`, by name. `exclude` holds files and folders."""
    wanted = re.compile(rf"{_RECORDING[format]}|.*\.zip", re.IGNORECASE)
    skipped = tuple(url.partition("://")[2] or url for url in exclude)
    entries = [
        replace(
            entry,
            name=unicodedata.normalize(
                "NFC", entry.name.encode(errors="backslashreplace").decode()
            ),
        )
        for entry in _walk(source)
        if wanted.fullmatch(entry.name.rpartition("/")[2])
        and not _HIDDEN.search(entry.name)
        and fnmatch(entry.name, include)
        and not any(f"{entry.path}/".startswith(f"{path}/") for path in skipped)
    ]
    return sorted(entries, key=lambda entry: entry.name)
