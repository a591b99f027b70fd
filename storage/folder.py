"""A folder on disk or on S3, with the durable and conditional writes that the archive rests on."""

import os
import re
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import fsspec

_SYNCS = 8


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


@cache
def _syncing() -> ThreadPoolExecutor:
    """Threads that wait for the disk together, which takes their syncs as one."""
    return ThreadPoolExecutor(_SYNCS)


os.register_at_fork(after_in_child=_syncing.cache_clear)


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
            if not self.local:
                return self.fs.cat_file(self.at(key))
            with open(self.at(key), "rb", buffering=0) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        """Replace a key at one stroke. The name is durable after `sync`."""
        if not self.local:
            self.fs.pipe_file(self.at(key), data)
            return
        path = self.at(key)
        parent = os.path.dirname(path)
        partial = f"{parent}/.{uuid.uuid4().hex}.partial"
        if not os.path.isdir(parent):
            os.makedirs(parent, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                file.write(data)
            if durable:
                _sync(partial)
            os.replace(partial, path)
        except BaseException:
            Path(partial).unlink(missing_ok=True)
            raise

    def write_all(self, objects: Mapping[str, bytes]) -> None:
        """Write many keys that no one reads yet, in no order, durably."""
        if self.local:
            for parent in {os.path.dirname(self.at(key)) for key in objects}:
                os.makedirs(parent, exist_ok=True)
            for key, data in objects.items():
                with open(self.at(key), "wb") as file:
                    file.write(data)
            self.sync(*objects, contents=True)
        else:
            self.fs.pipe({self.at(key): data for key, data in objects.items()})

    def sync(self, *keys: str, contents: bool = False) -> None:
        """Make the names of these keys and of this folder, or their contents too, survive a power cut."""
        if self.local:
            names = {key[:end] for key in keys for end, mark in enumerate(key) if mark == "/"}
            paths = [
                os.path.dirname(self.url),
                self.url,
                *map(self.at, names),
                *map(self.at, keys * contents),
            ]
            shares = [paths[start::_SYNCS] for start in range(min(_SYNCS, len(paths)))]
            list(_syncing().map(lambda share: list(map(_sync, share)), shares))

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

    def share(self, source: "Folder", keys: Sequence[str]) -> None:
        """Give new keys the content that they have in another folder, where it never changes."""
        if not self.local:
            self.place({key: source.at(key) for key in keys})
            return
        for parent in {os.path.dirname(key) for key in keys}:
            os.makedirs(self.at(parent), exist_ok=True)
        try:
            for key in keys:
                os.link(source.at(key), self.at(key))
        except OSError:  # some shared disks have no hard links
            for key in keys:
                self.write(key, Path(source.at(key)).read_bytes())
        self.sync(*{os.path.dirname(key): key for key in keys}.values())

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm(self.at(key), recursive=True)


def folder(location: str | os.PathLike[str]) -> Folder:
    """The folder at a URL, or at a path that may be relative."""
    text = os.fspath(location)
    return Folder(text if text.startswith("s3://") else os.path.abspath(os.path.expanduser(text)))
