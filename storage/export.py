"""Results as tidy CSV files, or as one NetCDF file."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import xarray as xr

_ROWS = 200_000


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return (
        f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
    )


def _write_table(table: xr.Dataset, dims: tuple[Any, ...], path: Path) -> None:
    step = max(1, _ROWS * table.sizes[dims[0]] // max(next(iter(table.values())).size, 1))
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for start in range(0, table.sizes[dims[0]], step):
            rows = (
                table.isel({dims[0]: slice(start, start + step)}).to_dataframe(dims).reset_index()
            )
            for name in rows.columns[[kind.kind in "OUT" for kind in rows.dtypes]]:
                rows[name] = rows[name].map(
                    {value: _as_text(value) for value in rows[name].unique()}
                )
            rows.rename(columns=_as_text).to_csv(file, header=not start, index=False)


def write_csv(results: xr.Dataset, folder: Path) -> list[Path]:
    """One file for each set of dimensions, with a row for each point and a column for each variable."""
    results, groups = results.reset_coords(), defaultdict(list)
    for name, variable in results.data_vars.items():
        groups[variable.dims].append(name)
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dims, names in groups.items():
        if "counterfactual_rms" in names and "verdict" in results:
            names.append("verdict")  # so that each row says what it can show
        table = results[names] if dims else results[names].expand_dims("row")
        stem = re.sub(r"[^\w-]+", "_", "-".join(map(str, dims)))[:200] or "constants"
        paths.append(folder / f"{stem}.csv")
        _write_table(table, dims or ("row",), paths[-1])
    return paths


def write_netcdf(results: xr.Dataset, path: Path) -> list[Path]:
    """The whole dataset, replacing the file only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    results.drop_encoding().to_netcdf(partial, engine="h5netcdf")
    os.replace(partial, path)
    return [path]
