"""What the report shows of a bearings asset."""

from typing import Any

import xarray as xr

from twinwatch.jobs.report.spectra import plot_envelope, plot_spectra, plot_time_frequency
from twinwatch.jobs.report.style import focus
from twinwatch.jobs.report.trends import plot_blame, plot_forecast, plot_indicators, plot_score
from twinwatch.jobs.report.twin import plot_couplings, plot_twin

_PLOTS = (
    plot_score,
    plot_indicators,
    plot_blame,
    plot_envelope,
    plot_forecast,
    plot_twin,
    plot_spectra,
    plot_time_frequency,
)
_PANELS = 4  # channels whose couplings are drawn


def plots(results: xr.Dataset) -> list[tuple[Any, ...]]:
    """The report's plots, each with its further arguments."""
    effects = list(dict.fromkeys([focus(results, None), *results["channel"].values.tolist()]))
    return [*((plot,) for plot in _PLOTS), *((plot_couplings, name) for name in effects[:_PANELS])]


def table(results: xr.Dataset) -> list[list[str]]:
    return []
