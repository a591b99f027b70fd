"""The dimensions of what the steps hand to each other, and Datasets built from plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

Arrays = dict[str, np.ndarray]

_NAMES_BY_DIMS = {
    "": "block_seconds threshold margin recordings follows_speed",
    "time": "time source recording life speed speed_seen speed_shown speed_is_rpm speed_ratio load running first tachometer_fault "
    "turning unit_step outside familiar learning in_baseline regime stage day",
    "channel": "channel kept",
    "indicator": "indicator",
    "time channel": "rms kurtosis peak velocity slow_velocity missing clipped sensor growth "
    "score severe judged alarm danger unsure leading usable over_limit steady_power",
    "time channel band": "spectrum",
    "time channel line_band": "line_level",
    "time channel feature": "rise lasting_rise doubt spread",
    "time channel indicator": "indicator_score",
    "time line": "line_frequency",
    "time lag effect cause": "moments steady_moments",
    "lag effect cause": "twin_moments",
    "effect cause link_lag": "link",
    "channel band": "twin_spectrum",
    "channel feature": "scatter",
    "learnt channel feature": "learnt_rise",
    "quantile": "speeds loads",
    "term channel feature": "weights weight_variance",
    "term direction": "directions",
}
DIMS = {
    name: tuple(dims.split()) for dims, names in _NAMES_BY_DIMS.items() for name in names.split()
}


def _variable(name: str, values: Any) -> xr.Variable:
    """Plain arrays skip xarray's checks, which cost more than a small night's arithmetic."""
    plain = type(values) is np.ndarray and values.ndim > 0 and values.dtype.kind != "M"
    return xr.Variable(DIMS[name], values, fastpath=plain)


def as_dataset(arrays: Mapping[str, Any]) -> xr.Dataset:
    """Give arrays the dimensions that go with their names."""
    return xr.Dataset({name: _variable(name, values) for name, values in arrays.items()})


def as_arrays(dataset: xr.Dataset) -> dict[str, Any]:
    """The reverse of `as_dataset`."""
    return {str(name): variable.values for name, variable in dataset.variables.items()}


def joined(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Consecutive stretches of time as one Dataset; many times as fast as `xarray.concat`."""
    along = [name for name in as_arrays(parts[0]) if DIMS[name][:1] == ("time",)]
    whole = {
        name: np.concatenate([part.variables[name].values for part in parts]) for name in along
    }
    return as_dataset(as_arrays(parts[0]) | whole)
