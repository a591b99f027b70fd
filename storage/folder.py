"""A folder on disk or on S3, with the durable and conditional writes that the archive rests on."""

import os
import re
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fsspec

_SYNCS = 16


class ConflictError(OSError):
    """Another writer got there first."""


def redact(text: str) -> str:
    """Text without the passwords and query strings of any URLs in it."""
    text = re.sub(r"(://)[^/\s]*@", r"\1", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\")]*", r"\1", text)


def _sync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Folder:
    """Keys below an absolute path or an ``s3://`` URL."""

    url: str

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.at(name))

    def at(self, key: str) -> str:
        return f"{self.url.rstrip('/')}/{key}"

    @property
    def local(self) -> bool:
        return not self.url.startswith("s3://")

    @property
    def fs(self) -> Any:
        return (
            fsspec.filesystem("file")
            if self.local
            else fsspec.filesystem("s3", use_listings_cache=False)
        )

    def names(self) -> list[str]:
        """What lies directly in the folder, sorted; nothing if it does not exist."""
        try:
            found = os.listdir(self.url) if self.local else self.fs.ls(self.url, detail=False)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.rstrip("/").rpartition("/")[2] for path in found)

    def read(self, key: str) -> bytes | None:
        try:
            return Path(self.at(key)).read_bytes() if self.local else self.fs.cat_file(self.at(key))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        """Replace a key at one stroke. The name is durable after `sync`."""
        if not self.local:
            self.fs.pipe_file(self.at(key), data)
            return
        path = Path(self.at(key))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(data)
            if durable:
                _sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def write_all(self, objects: Mapping[str, bytes]) -> None:
        """Write many new keys, in no order, durably."""
        if self.local:
            for key, data in objects.items():
                self.write(key, data, durable=False)
            self.sync(*objects, contents=True)
        else:
            self.fs.pipe({self.at(key): data for key, data in objects.items()})

    def sync(self, *keys: str, contents: bool = False) -> None:
        """Make the names of these keys and of this folder, or their contents too, survive a power cut."""
        if self.local:
            paths = {Path(self.url, part) for key in keys for part in Path(key).parents}
            paths |= {Path(self.url).parent, *(Path(self.url, key) for key in keys if contents)}
            with ThreadPoolExecutor(_SYNCS) as pool:  # the disk takes them together
                list(pool.map(_sync, paths))

    def version(self, key: str) -> str | bytes | None:
        """A token that changes with the key's content; None if the key is absent."""
        if self.local:
            return self.read(key)
        try:
            return self.fs.info(self.at(key), refresh=True)["ETag"]
        except FileNotFoundError:
            return None

    def swap(self, key: str, data: bytes, version: str | bytes | None) -> str | bytes:
        """Write a key only if it still has this version; return the new one.

        S3 makes this atomic. On disk, the caller's `flock` does.
        """
        conflict = ConflictError(f"another run changed {self.at(key)}")
        if self.local:
            if self.version(key) != version:
                raise conflict
            self.write(key, data)
            return data
        bucket, name, _ = self.fs.split_path(self.at(key))
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            return self.fs.call_s3("put_object", Bucket=bucket, Key=name, Body=data, **condition)[
                "ETag"
            ]
        except OSError as error:
            if self.version(key) != version:
                raise conflict from error
            raise

    def place(self, sources: Mapping[str, str]) -> None:
        """Give each key the content at a URL, which may be used up. Doing it twice is harmless."""
        if not self.local:
            self.fs.copy(
                list(sources.values()), [self.at(key) for key in sources], on_error="raise"
            )
            return
        for key, source in sources.items():
            target = Path(self.at(key))
            if os.path.exists(source) or not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                os.replace(source, target)

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm(self.at(key), recursive=True)


def folder(location: str | os.PathLike[str]) -> Folder:
    """The folder at a URL, or at a path that may be relative."""
    text = os.fspath(location)
    return Folder(text if text.startswith("s3://") else os.path.abspath(os.path.expanduser(text)))
