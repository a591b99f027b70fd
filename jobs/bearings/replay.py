"""An ad hoc what-if for chosen blocks, down to their waveforms."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from datetime import datetime
from functools import partial

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.counterfactual import VERDICTS
from twinwatch.hybrid.causal.interventions import grid
from twinwatch.hybrid.detection.spectra import spectral_distance
from twinwatch.jobs.bearings import whatif
from twinwatch.jobs.bearings.asking import asking
from twinwatch.jobs.bearings.measuring import measuring_again_if_damaged
from twinwatch.jobs.bearings.waveforms import replay_block
from twinwatch.jobs.errors import UsageError, usage
from twinwatch.jobs.site.assets import Site, SitePath
from twinwatch.storage.archive import schema

MAX_REPLAYED = 2**27  # samples, which are held in memory


@measuring_again_if_damaged
def replay(
    site: SitePath | Site,
    *interventions: str,
    times: Sequence[str | datetime],
    asset: str | None = None,
    reference: str | None = None,
    address: str | None = None,
    executor: Executor | None = None,
) -> xr.Dataset:
    """Waveforms under interventions, for the running blocks nearest to `times` on the site's clock.

    The other parameters are those of `sweep`.

    Returns
    -------
    xarray.Dataset
        ``waveform``, ``counterfactual_tfd`` and ``verdict``; with a reference day,
        ``spectral_distance`` too.
    """
    with asking(site, asset, interventions, address, executor, effort=0) as question:
        history, plan, axes = question.model.history, question.plan, grid(question.plan)
        with usage():
            wanted = np.array(
                [history.asset.utc(datetime.fromisoformat(str(time))) for time in times]
            )
        usable = np.flatnonzero(history.ok.any(axis=1))
        distances = np.abs(history.times[usable].astype(np.int64) - wanted[:, None])
        rows = np.unique(usable[distances.argmin(axis=1)])
        shape = (rows.size, *map(len, axes.values()), len(history.channels))
        if math.prod(shape) * history.blocks.layout.samples > MAX_REPLAYED:
            raise UsageError(
                f"the waveforms would hold more than the limit of {MAX_REPLAYED:,} samples; choose fewer"
            )
        calls = [
            partial(
                replay_block,
                history.whole[row : row + 1],
                history.ok[row],
                history.day[row],
                question.twins,
                [plan],
            )
            for row in rows
        ]
        parts = question.tasks.run("replaying", calls)
        found = {
            "waveform": np.array([part["waveform"] for part in parts]),
            "counterfactual_tfd": np.array([part["tfd"] for part in parts]),
        }
        if reference is not None:
            spectra = question.answer(rows, plan)["counterfactual_spectrum"].values
            found["spectral_distance"] = spectral_distance(
                spectra, question.mean_spectrum(str(reference))
            )
    codes = np.max([part["verdict"] for part in parts], axis=0)
    values = {
        **{name: array.reshape(*shape, *array.shape[3:]) for name, array in found.items()},
        "verdict": np.array(VERDICTS, object)[codes].reshape(shape[1:]),
        "time": history.times[rows],
        "channel": list(history.channels),
        "frequency": history.frequencies,
        "slice": parts[0]["slice"],
    }
    return whatif.label(
        schema.build(schema.BEARINGS, values, unit=history.unit, grid=axes), question.model.graph
    )
