"""The settings that say how an asset's files are read, and the limits on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

import numpy as np

from twinwatch.storage.formats.contents import VIBRATION, Content

MAX_CHANNELS = 128
MAX_FILE = 256 * 2**30  # bytes
MAX_LOADED = 4 * 2**30  # bytes of a MATLAB or .npz file, which must be read whole
MAX_BLOCK = 2**20  # samples
_RELEASED_FIELDS = 10  # of Reading; new ones go after them
PIECE = 2**17  # rows read at a time

# What odd content can raise on its way to blocks. Any of these refuses the file, and no more.
REFUSALS = (ValueError, LookupError, ArithmeticError, TypeError)

Table = dict[str, np.ndarray]  # a piece of a file, by column; an unnamed column is "#1", "#2", ...


@dataclass(frozen=True)
class Reading:
    """See the site file's keys of the same names."""

    content: Content = VIBRATION
    format: str = "table"
    rate: float | None = None
    block_samples: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    day_first: bool | None = None
    repeated_hour: str | None = None
    encoding: str = "utf-8"
    start: datetime | None = None

    def fingerprint(self) -> list[Any]:
        """What tells one way of reading from another. Files that were read in another are reread.

        A field beyond those of format 1 counts only once it is set, so adding one rereads nothing.
        """
        later = {
            each.name: getattr(self, each.name)
            for each in fields(self)[_RELEASED_FIELDS:]
            if getattr(self, each.name) != getattr(type(self)(), each.name)
        }
        released = [getattr(self, each.name) for each in fields(self)[1:_RELEASED_FIELDS]]
        return [self.content.name, *released, *later.items()]
