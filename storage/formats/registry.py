"""The types of file that can be read, and the formats that the site file can name.

A new one of either is a function or two, and a line here.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO

import numpy as np

from twinwatch.storage.formats import binary
from twinwatch.storage.formats.reading import Table

TEXT_SUFFIXES = ("csv", "tsv", "txt", "dat")  # text is also what a file with no suffix is
BINARY_READERS: dict[str, Callable[[IO[bytes]], Iterator[Table]]] = {
    "parquet": binary.read_parquet,
    "pq": binary.read_parquet,
    "npy": binary.read_npy,
    "npz": binary.read_npz,
    "mat": binary.read_mat,
}
SUFFIX = rf"\.({'|'.join([*TEXT_SUFFIXES, *BINARY_READERS])})"
_FEMTO_INTERVAL = 10  # s


@dataclass(frozen=True)
class Format:
    """What a logger's files are called, and what they leave unsaid.

    Attributes
    ----------
    rate, samples, unit
        In Hz, in a whole file, and of the samples.
    channels
        Gives the header of each channel, if the files have no names for them.
    elapsed, time_of_day
        For files that are only numbered: the nanoseconds from the first to the one of this name,
        and the seconds since midnight at which a table begins.
    rpm, bearing
        Of a known rig: its speed; and its rollers, their diameter, pitch diameter and angle.
    """

    names: str
    rate: float | None = None
    samples: int | None = None
    unit: str = ""
    channels: Callable[[list[str]], Mapping[str, str]] | None = None
    elapsed: Callable[[str], int] | None = None
    time_of_day: Callable[[Table], float] | None = None
    rpm: float | None = None
    bearing: tuple[int, float, float, float] | None = None


def _ims_channels(headers: list[str]) -> Mapping[str, str]:
    axes = ("x", "y") if len(headers) == 8 else ("",)
    return {f"B{n // len(axes) + 1}{axes[n % len(axes)]}": name for n, name in enumerate(headers)}


def _femto_channels(headers: list[str]) -> Mapping[str, str]:
    if len(headers) != 6:
        raise ValueError(f"it has {len(headers)} columns, and a FEMTO file has 6")
    return {"horizontal": headers[4], "vertical": headers[5]}


def _femto_elapsed(name: str) -> int:
    """A file's clock is sometimes wrong; its number is not."""
    return (int(re.findall(r"\d+", name)[-1]) - 1) * _FEMTO_INTERVAL * 10**9


def _femto_time_of_day(table: Table) -> float:
    return float(np.dot([column[0] for column in table.values()][:3], (3600, 60, 1)))


GENERAL = "table"
FORMATS = {
    "ims": Format(
        r"\d{4}(\.\d\d){5}(\.txt)?",
        rate=20480.0,
        samples=20480,
        unit="g",
        channels=_ims_channels,
        rpm=2000.0,
        bearing=(16, 0.331, 2.815, 15.17),  # Rexnord ZA-2115
    ),
    "femto": Format(
        r"acc_\d+\.csv",
        rate=25600.0,
        samples=2560,
        unit="g",
        channels=_femto_channels,
        elapsed=_femto_elapsed,
        time_of_day=_femto_time_of_day,
    ),
    GENERAL: Format(
        rf"(?!temp_|readme|read_me|licen[cs]e|notes?\.|changelog|labels?\.)(.*{SUFFIX}|[^.]*\d[\d._-]*)"
    ),
}
