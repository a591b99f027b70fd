"""What a kind's `analyse` is given, and what it gives back."""

from dataclasses import dataclass, field

import xarray as xr

from twinwatch.jobs.night.summary import Summary


@dataclass(frozen=True)
class Analysis:
    """A run's results. So many of their first times are `unchanged` since the last run."""

    results: xr.Dataset
    summary: Summary
    unchanged: int = 0


@dataclass(frozen=True)
class SideInputs:
    """What results depend on besides signals and settings; and the files of it that were refused."""

    content: object = None
    refused: dict[str, str] = field(default_factory=dict)
