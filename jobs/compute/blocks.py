"""Blocks of an asset as a task is given them: where they are, not what they hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from twinwatch.storage.archive.samples import Layout, read_block
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.folder import Folder

_OVERLOAD = 1e15  # instruments write infinity or 9.9e37 for a sample that they could not take


@dataclass(frozen=True)
class Blocks:
    """Only content goes into a cache key, so the order of arrival does not matter."""

    folder: Folder = field(compare=False)
    slots: np.ndarray = field(compare=False)
    layout: Layout
    lengths: np.ndarray
    digests: np.ndarray

    @classmethod
    def of(cls, folder: Folder, seen: Signals) -> "Blocks":
        """All of an asset's blocks, by slot."""
        lengths = seen.blocks["length"].to_numpy()
        return cls(folder, np.arange(lengths.size), seen.layout, lengths, seen.digests)

    @property
    def marks(self) -> np.ndarray:
        """A shorter digest of each block."""
        return self.digests.astype("S16")

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, rows: np.ndarray | slice) -> "Blocks":
        return replace(
            self, slots=self.slots[rows], lengths=self.lengths[rows], digests=self.digests[rows]
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        for slot, length in zip(self.slots, self.lengths, strict=True):
            block = read_block(self.folder, self.layout, slot, length)
            if not -_OVERLOAD < block.min() <= block.max() < _OVERLOAD:
                block[np.abs(block) >= _OVERLOAD] = np.nan
            yield block
