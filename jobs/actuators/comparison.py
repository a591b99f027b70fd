"""AUC against an actuator's labels, aggregated by Dask over the scores in Zarr."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.detection import auc
from twinwatch.jobs.actuators.labels import Labels
from twinwatch.jobs.compute.chunks import blank, write_chunks
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import CACHE
from twinwatch.storage.archive.sweeps import finish
from twinwatch.storage.formats.labels import HEALTHY

_CASE = ("method", "fault", "severity")
_DIMS = dict.fromkeys(("auc", "auc_low", "auc_high"), _CASE) | {
    "roc": (*_CASE, "false_positive_rate")
}


def _compare(score: np.ndarray, healthy: np.ndarray, faulty: np.ndarray) -> tuple[Any, ...]:
    """AUC, its interval and the ROC curve, from scores (run, window) and two masks of runs."""
    runs = [
        [row[np.isfinite(row)] for row in score[side] if np.isfinite(row).any()]
        for side in (healthy, faulty)
    ]
    if not all(runs):
        return np.nan, np.nan, np.nan, np.full(auc.FALSE_POSITIVE_RATES.size, np.nan)
    negative, positive = (np.concatenate(side) for side in runs)
    return auc.auc(negative, positive), *auc.auc_interval(*runs), auc.roc(negative, positive)


def _compare_chunk(chunk: xr.Dataset) -> xr.Dataset:
    found = xr.apply_ufunc(
        _compare,
        *(chunk[name] for name in ("score", "healthy", "faulty")),
        input_core_dims=[["run", "window"], ["run"], ["run"]],
        output_core_dims=[dims[len(_CASE) :] for dims in _DIMS.values()],
        vectorize=True,
    )
    return xr.Dataset(dict(zip(_DIMS, found, strict=True)))


def compare(
    tasks: Tasks, score: np.ndarray, names: list[str], training: np.ndarray, labels: Labels
) -> dict[str, Any]:
    """By fault and severity, against labelled healthy runs that are not learnt from, if there are any."""
    given = [labels.of.get(name) for name in names]
    if not (cases := {label for label in given if label and label[0] != HEALTHY}):
        return {}
    healthy = np.array([label is not None and label[0] == HEALTHY for label in given]) & ~training
    faults, severities = (sorted(set(axis)) for axis in zip(*cases, strict=True))
    faulty = [
        [[label == (fault, severity) for label in given] for severity in severities]
        for fault in faults
    ]
    scores, areas = (tasks.folder / CACHE / name for name in ("scores.zarr", "comparison.zarr"))
    xr.Dataset({"score": (("method", "run", "window"), score)}).to_zarr(
        scores.url,
        mode="w",
        consolidated=False,
        write_empty_chunks=True,
        encoding={"score": {"chunks": (1, *score.shape[1:])}},
    )
    inputs = finish(scores).assign(
        healthy=("run", healthy if healthy.any() else training),
        faulty=(("fault", "severity", "run"), faulty),
    )
    chunks: dict[Hashable, int] = {"method": 1, "fault": 1}
    sizes = {**inputs.sizes, "false_positive_rate": auc.FALSE_POSITIVE_RATES.size}
    template = xr.Dataset({name: blank(dims, float, sizes, chunks) for name, dims in _DIMS.items()})
    write_chunks(tasks, "comparing with labels", _compare_chunk, inputs, chunks, template, areas)
    found = {str(name): each.values for name, each in finish(areas).items()}
    return found | {
        "fault": faults,
        "severity": severities,
        "false_positive_rate": auc.FALSE_POSITIVE_RATES,
    }
