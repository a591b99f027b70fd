"""One writer to an asset at a time. A dead writer's lock clears itself."""

import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from twinwatch.storage.folder import ConflictError, Folder

LEASE = 30.0  # s without a heartbeat after which a lock on S3 is taken over
_KEY = ".lock"
_BUSY = "another run is working on this asset; nothing was changed"


@contextmanager
def _flock(asset: Folder) -> Iterator[None]:
    os.makedirs(asset.url, exist_ok=True)
    with open(asset.at(_KEY), "ab") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(_BUSY) from None
        yield


@contextmanager
def _lease(asset: Folder) -> Iterator[None]:
    """Watching for a heartbeat needs no clock in common with the holder."""
    version = asset.version(_KEY)
    deadline = time.monotonic() + LEASE
    while asset.read(_KEY) and time.monotonic() < deadline:
        time.sleep(LEASE / 30)
        if asset.version(_KEY) != version:
            raise ConflictError(_BUSY)
    version = asset.swap(_KEY, uuid.uuid4().bytes, version)
    done = threading.Event()

    def beat() -> None:
        nonlocal version
        while not done.wait(LEASE / 6):
            with suppress(OSError):  # a holder that lost its lease is stopped by the commit
                version = asset.swap(_KEY, uuid.uuid4().bytes, version)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        with suppress(OSError):
            asset.swap(_KEY, b"", version)


def lock(asset: Folder) -> AbstractContextManager[None]:
    """Hold the asset, or raise `ConflictError` if a live run does."""
    return _flock(asset) if asset.local else _lease(asset)
