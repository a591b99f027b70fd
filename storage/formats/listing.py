"""Find the recordings in a folder, a zip or any fsspec location, passing over stray files."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import translate
from operator import attrgetter
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from twinwatch.storage.formats.registry import FORMATS

_STAMPS = ("ETag", "mtime", "Last-Modified", "CRC", "updated", "modify")  # as file systems call it
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX|~\$)|\.zarr/")


class Entry(NamedTuple):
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


File = tuple[str, int, str]  # path, size and stamp


def _local_files(root: str, above: tuple[str, ...] = ()) -> Iterator[File]:
    """Every file below `root`, through links to folders too, unless they lead back up."""
    if not os.path.isdir(root):
        yield root, os.path.getsize(root), str(os.path.getmtime(root))
    elif (real := os.path.realpath(root)) not in above:
        with os.scandir(root) as found:
            for each in found:
                with suppress(FileNotFoundError, PermissionError):  # rotated away; or not ours
                    if each.is_file():
                        facts = each.stat()
                        yield each.path, facts.st_size, str(facts.st_mtime)
                    elif each.is_dir():
                        yield from _local_files(each.path, (*above, real))


def _remote_files(fs: Any, root: str) -> Iterator[File]:
    for path, listed in fs.find(root, detail=True).items():
        info = listed if listed["size"] is not None else fs.info(path)  # HTTP lists no sizes
        yield path, info["size"] or 0, str(next((info[key] for key in _STAMPS if key in info), ""))


def _members(fs: Any, whole: Entry, folder: str) -> list[Entry]:
    """A zip's files, as if in a folder. One that cannot be opened stays whole, to be refused by name."""
    try:
        with fs.open(whole.path) as file, ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except BadZipFile:
        return [whole]
    return [
        whole._replace(
            name=_plain(f"{folder}/{member.filename}".lstrip("/")),
            size=member.file_size,
            stamp=str(member.CRC),
            member=member.filename,
        )
        for member in members
    ]


def _plain(name: str) -> str:
    """A name as valid Unicode, with its accents in one form."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def _walk(source: str, settled: Container[File]) -> Iterator[Entry]:
    fs, root = url_to_fs(source, skip_instance_cache=True)
    if not fs.exists(root):
        raise FileNotFoundError(f"the source {source} does not exist")
    files = _local_files(root) if isinstance(fs, LocalFileSystem) else _remote_files(fs, root)
    for path, size, stamp in files:
        name = path.removeprefix(root).strip("/")
        if (name, size, stamp) in settled:
            continue
        whole = Entry(_plain(name or path.rpartition("/")[2]), size, stamp, source, path)
        if path[-4:].lower() == ".zip":
            yield from _members(fs, whole, name[:-4])
        else:
            yield whole


def list_files(
    source: str,
    names: str,
    include: str = "*",
    exclude: Sequence[str] = (),
    settled: Container[File] = (),
) -> list[Entry]:
    """The files whose own `names` fit a pattern and that match `include`, sorted.

    `exclude` holds files and folders. Files that are `settled`, by name, size and stamp, may be
    left out, which spares a long history most of the work.
    """
    wanted = re.compile(rf"{names}|.*\.zip", re.IGNORECASE).fullmatch
    included = re.compile(translate(include)).match
    skipped = tuple(f"{url.partition('://')[2] or url}/" for url in exclude)
    entries = [
        entry
        for entry in _walk(source, settled)
        if wanted(entry.name.rpartition("/")[2])
        and not _HIDDEN.search(entry.name)
        and included(entry.name)
        and not f"{entry.path}/".startswith(skipped)
    ]
    return sorted(entries, key=attrgetter("name"))


def list_recordings(
    source: str,
    format: str,
    include: str = "*",
    exclude: Sequence[str] = (),
    settled: Container[File] = (),
) -> list[Entry]:
    """The files that are named as this format's are."""
    return list_files(source, FORMATS[format].names, include, exclude, settled)
