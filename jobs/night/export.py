"""Results as files for other tools."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import xarray as xr

from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.site.assets import Site, SitePath, load_site
from twinwatch.storage.engine import Engine
from twinwatch.storage.export import write_csv, write_netcdf


def save(results: xr.Dataset, out: SitePath) -> list[Path]:
    """Write NetCDF to a path that ends in ``.nc``, and tidy CSV files into any other."""
    path = Path(out)
    return write_netcdf(results, path) if path.suffix.lower() == ".nc" else write_csv(results, path)


def export(
    site: SitePath | Site,
    out: SitePath,
    *,
    asset: str | None = None,
    run: str | None = None,
    variables: Sequence[str] = (),
) -> list[Path]:
    """Write an asset's newest results, or those of `run`, and return the files written.

    Parameters
    ----------
    out
        A NetCDF file if it ends in ``.nc``. Otherwise a folder, which gets a tidy CSV file for
        each set of dimensions, such as ``time-channel.csv``.
    variables
        The results to write; all by default.
    """
    results = Engine().open_dataset(load_site(site).asset(asset).folder.url, run=run)
    for name in set(variables).difference(results.reset_coords().data_vars):
        raise UsageError(
            f"there is no result {name!r}; the nearest is {get_close_matches(name, list(map(str, results)), 1, 0)[0]!r}"
        )
    return save(results.reset_coords()[list(variables)] if variables else results, out)
