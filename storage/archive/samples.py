"""The chunks of samples in ``signals.zarr``: one to a block, read and staged without Zarr's overhead."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import blosc

from twinwatch.storage.folder import Folder

SIGNALS = "signals.zarr"
STAGING = "staging"
# Recorded decimals repeat as whole float64 values, which shuffling the bytes would hide.
_CODEC = {"cname": "lz4", "clevel": 5, "shuffle": "noshuffle", "typesize": 8, "blocksize": 0}

blosc.use_threads = False


@dataclass(frozen=True)
class Layout:
    """What every block of an asset shares."""

    channels: tuple[str, ...]
    rate: float  # Hz
    samples: int
    units: tuple[str, ...]  # by channel; empty where the files do not say


def key(slot: int) -> str:
    return f"samples/c.{slot}.0.0"


def metadata(layout: Layout, blocks: int) -> dict[str, Any]:
    """The Zarr metadata of the array that these chunks make up."""
    chunk = [len(layout.channels), layout.samples]
    units = {"units": layout.units[0]} if len(set(layout.units)) == 1 and layout.units[0] else {}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [blocks, *chunk],
        "data_type": "float64",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1, *chunk]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "NaN",
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": _CODEC},
        ],
        "dimension_names": ["block", "channel", "sample"],
        "attributes": {"long_name": "recorded samples", **units},
    }


def encode(block: np.ndarray, layout: Layout) -> bytes:
    """A block (channel, sample) as a chunk, padded with NaN."""
    if short := layout.samples - block.shape[1]:
        block = np.pad(block, ((0, 0), (0, short)), constant_values=np.nan)
    return blosc.compress(np.ascontiguousarray(block, "<f8"), b"lz4", 5, blosc.NOSHUFFLE)


def read_block(asset: Folder, layout: Layout, slot: int, length: int) -> np.ndarray:
    """A committed block (channel, sample), without its padding."""
    chunk = (asset / SIGNALS).read(key(slot))
    if chunk is None:
        raise FileNotFoundError(f"{asset.at(SIGNALS)} is damaged: it lacks {key(slot)}")
    block = np.empty((len(layout.channels), layout.samples), "<f8")
    blosc.decompress(chunk, block)
    return block[:, :length]
