"""Open a recording of any format as tables."""

import re
from collections.abc import Iterator

from twinwatch.storage.formats.listing import Entry
from twinwatch.storage.formats.reading import MAX_FILE, Reading, Table
from twinwatch.storage.formats.registry import BINARY_READERS, SUFFIX
from twinwatch.storage.formats.text import read_text


def read_tables(entry: Entry, reading: Reading) -> Iterator[Table]:
    """The file's pieces. Whatever is wrong with the file is raised as ValueError."""
    suffix = entry.name.rpartition(".")[2].lower()
    if not entry.size:
        raise ValueError("the file is empty; remove it, or wait until it is written")
    if entry.size > MAX_FILE:
        raise ValueError(f"it is past the limit of {MAX_FILE >> 30} GiB; split it")
    if suffix == "zip":
        raise ValueError(
            "the zip is cut off, damaged or inside another; copy it again, or unpack it"
        )
    try:
        with entry.open() as file:
            yield from (
                BINARY_READERS[suffix](file)
                if suffix in BINARY_READERS
                else read_text(file, reading.encoding)
            )
    except Exception as error:  # each parser has errors of its own for a damaged file
        if type(error) in (ValueError, MemoryError):
            raise
        raise ValueError(f"it cannot be read ({error}); copy it again") from error


def run_name(name: str) -> str:
    """A file's name without its suffix."""
    return re.sub(f"(?i){SUFFIX}$", "", name)
