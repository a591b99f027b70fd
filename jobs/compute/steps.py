"""Calls whose arrays are cached under a digest of their arguments and their own version."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self, TypeVar

from twinwatch.storage.archive import cache
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.folder import Folder

Function = TypeVar("Function", bound=Callable[..., Any])
VERSIONS: dict[str, int] = {}  # by the function's name


def versioned(version: int) -> Callable[[Function], Function]:
    """Mark a function whose output is kept. Raise the version whenever that output changes."""

    def mark(function: Function) -> Function:
        VERSIONS[function.__name__] = version
        return function

    return mark


def key_of(function: Callable[..., Any], *inputs: Any) -> str:
    """The name in the cache of what a `versioned` function makes of these inputs."""
    return f"{function.__name__}-{cache.digest(VERSIONS[function.__name__], inputs)}.npz"


@dataclass(frozen=True)
class Step:
    """A call of a `versioned` function, and the key of its result."""

    key: str
    call: Callable[[], Arrays] = field(compare=False)

    @classmethod
    def of(cls, function: Callable[..., Arrays], *args: Any) -> Self:
        return cls(key_of(function, *args), partial(function, *args))

    def result(self, folder: Folder, names: Collection[str] | None = None) -> Arrays:
        """The named arrays, or all: from the cache, or else computed here and put there."""
        return cache.through(folder, self.key, self.call, names)
