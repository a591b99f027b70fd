"""The paper's prescriptive question, answered from a sweep."""

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.graph import index_of

_VALUES = 2**24  # read at a time


def prescribe(sweep: xr.Dataset, channel: str, level: float) -> xr.Dataset:
    """Which scenarios keep a channel under an RMS level, and which brings it closest.

    Parameters
    ----------
    sweep
        Holds ``counterfactual_rms`` and ``verdict``. Select the times that matter first.

    Returns
    -------
    xarray.Dataset
        By scenario: the ``peak`` RMS, whether that stays ``under`` the level, and the RMS
        ``distance`` from it. The attribute ``closest`` holds the best scenario's coordinates.
        A scenario that is unstable, or whose effect cannot be told, is never chosen.
    """
    chosen = sweep.isel(
        channel=index_of(channel, [str(name) for name in sweep["channel"].values]), drop=True
    )
    rms = chosen["counterfactual_rms"].transpose("time", ...)
    peak, squares, count = (
        np.full(rms.shape[1:], np.nan),
        np.zeros(rms.shape[1:]),
        np.zeros(rms.shape[1:]),
    )
    step = max(1, _VALUES // peak.size)
    for start in range(0, len(rms), step):
        part = rms[start : start + step].values
        peak = np.fmax(peak, np.fmax.reduce(part, axis=0))
        squares += np.nansum((part - level) ** 2, axis=0)
        count += np.isfinite(part).sum(axis=0)
    verdict = chosen["verdict"].transpose(*rms.dims[1:])
    usable = ~np.isin(verdict.values.astype(object), ("unstable", "cannot tell", "removed")) & (
        count > 0
    )
    if not usable.any():
        raise ValueError(
            f"cannot tell: no stable scenario has an effect on {channel} that this graph can identify"
        )
    distance = np.where(usable, np.sqrt(squares / np.maximum(count, 1)), np.nan)
    best = np.unravel_index(np.nanargmin(distance), distance.shape)
    dims, units = verdict.dims, rms.attrs.get("units", "")
    return xr.Dataset(
        {
            "peak": (
                dims,
                np.where(usable, peak, np.nan),
                {"long_name": f"highest RMS of {channel}", "units": units},
            ),
            "under": (
                dims,
                usable & (peak <= level),
                {"long_name": f"true if {channel} stays under {level:g}"},
            ),
            "distance": (
                dims,
                distance,
                {"long_name": f"RMS distance from {level:g}", "units": units},
            ),
            "verdict": verdict,
        },
        attrs={
            "closest": {
                dim: verdict[dim].values.tolist()[n] for dim, n in zip(dims, best, strict=True)
            },
            "shows": sweep.attrs.get("shows", ""),
        },
    )
