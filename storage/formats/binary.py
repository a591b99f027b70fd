"""Read Parquet, NumPy and MATLAB files, a piece at a time."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from twinwatch.storage.formats.reading import MAX_LOADED, PIECE, Table

_RATE = ("fs", "rate", "sample_rate", "samplerate", "sampling_rate")


def _columns(array: np.ndarray, name: str = "#") -> Table:
    """The columns of a (sample, channel) array."""
    if array.dtype.names:
        return {field: array[field] for field in array.dtype.names}
    if array.ndim == 1:
        return {"#1" if name == "#" else name: array}
    return {f"{name}{number + 1}": column for number, column in enumerate(array.T)}


def read_parquet(file: IO[bytes]) -> Iterator[Table]:
    from pyarrow import parquet, types

    for batch in parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20).iter_batches(
        PIECE, use_threads=False
    ):
        yield {
            name: column.to_pandas().array
            if types.is_timestamp(column.type)
            else column.to_numpy(zero_copy_only=False)
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
            if not name.startswith("__index") or types.is_timestamp(column.type)
        }


def read_npy(file: IO[bytes]) -> Iterator[Table]:
    """The longer axis is time."""
    npy = np.lib.format
    header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, fortran, dtype = header(file)
    if dtype.hasobject or len(shape) not in (1, 2):
        raise ValueError(f"it holds {dtype} of shape {shape}; save numbers as (samples, channels)")
    origin, (rows, width) = file.tell(), sorted((*shape, 1)[:2], reverse=True)

    def take(start: int, count: int) -> np.ndarray:
        file.seek(origin + start * dtype.itemsize)
        data = file.read(count * dtype.itemsize)
        if len(data) < count * dtype.itemsize:
            raise ValueError("the file looks cut off; copy it again, or wait until it is written")
        return np.frombuffer(data, dtype)

    for start in range(0, rows, PIECE):
        count = min(PIECE, rows - start)
        if width == 1:
            yield _columns(take(start, count))
        elif (shape[0] == rows) != fortran:
            yield _columns(take(start * width, count * width).reshape(count, width))
        else:
            yield _columns(
                np.array([take(column * rows + start, count) for column in range(width)]).T
            )


def read_variables(variables: Mapping[str, Any]) -> Iterator[Table]:
    """The longest variables are the columns, and a scalar such as ``fs`` is the sample rate."""
    arrays = {
        name: np.squeeze(value)
        for name, value in variables.items()
        if not name.startswith(("__", "#"))
    }
    arrays = {
        name: a.T if a.ndim == 2 and a.shape[0] < a.shape[1] else a
        for name, a in arrays.items()
        if a.dtype.kind in "fiuM" and a.ndim < 3
    }
    rows = max((len(array) for array in arrays.values() if array.ndim), default=0)
    longest = {name: array for name, array in arrays.items() if array.ndim and len(array) == rows}
    table: Table = {}
    for name, array in longest.items():
        table |= _columns(array, "#" if len(longest) == 1 and array.ndim == 2 else name)
    rates = [
        float(array) for name, array in arrays.items() if name.lower() in _RATE and not array.ndim
    ]
    if rates and not any(name.lower() in ("t", "time") for name in table):
        table["time"] = np.arange(rows) / rates[0]
    for start in range(0, rows, PIECE):
        yield {name: column[start : start + PIECE] for name, column in table.items()}


def _within_limit(size: int) -> None:
    if size > MAX_LOADED:
        raise ValueError(
            f"it is past the limit of {MAX_LOADED >> 30} GiB for its format; save it as Parquet or .npy"
        )


def read_npz(file: IO[bytes]) -> Iterator[Table]:
    with np.load(file, allow_pickle=False) as saved:
        _within_limit(sum(member.file_size for member in saved.zip.infolist()))
        yield from read_variables(saved)


def read_mat(file: IO[bytes]) -> Iterator[Table]:
    from scipy.io import matlab

    if matlab.matfile_version(file)[0] == 2:  # MATLAB 7.3 is HDF5
        import h5py

        with h5py.File(file) as saved:
            datasets = {
                name: item for name, item in saved.items() if isinstance(item, h5py.Dataset)
            }
            _within_limit(sum(item.nbytes for item in datasets.values()))
            yield from read_variables({name: item[()] for name, item in datasets.items()})
        return
    _within_limit(sum(8 * int(np.prod(shape)) for _, shape, _ in matlab.whosmat(file)))
    variables: dict[str, Any] = {}
    for name, value in matlab.loadmat(file, simplify_cells=True).items():
        variables |= value if isinstance(value, dict) else {name: value}
    yield from read_variables(variables)
