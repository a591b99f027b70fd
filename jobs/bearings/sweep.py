"""An ad hoc what-if over the whole archive, for every point of a grid."""

import math
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.counterfactual import VERDICTS
from twinwatch.hybrid.causal.interventions import grid
from twinwatch.hybrid.detection.spectra import spectral_distance
from twinwatch.jobs.bearings import whatif
from twinwatch.jobs.bearings.asking import Question, asking
from twinwatch.jobs.bearings.measuring import measuring_again_if_damaged
from twinwatch.jobs.compute.chunks import blank, write_chunks
from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.site.assets import Site, SitePath
from twinwatch.storage.archive import runs, schema, sweeps
from twinwatch.storage.archive.root import FORMAT_VERSION

MAX_VALUES = 2**36  # in a sweep's store
_TASK_VALUES = 2**21
_TASK_SCENARIOS = 512
_SPECTRA_EFFORT = 16  # how many times as long a sweep takes with spectra


def _sweep_chunk(
    chunk: xr.Dataset,
    twins: whatif.Twins,
    plan: whatif.Plan,
    names: Sequence[str],
    rate: float | None,
    reference: np.ndarray | None,
) -> xr.Dataset:
    """Some blocks under a part of the grid, whose values are in the chunk."""
    axes = list(grid(plan))
    narrowed = [
        replace(step, values=tuple(chunk[f"{step.label} value"].values))
        if len(step.values) > 1
        else step
        for step in plan
    ]
    found = whatif.what_if(chunk, twins, [narrowed], rate)
    if reference is not None:
        distance = spectral_distance(found["counterfactual_spectrum"].values, reference)
        found["spectral_distance"] = (found["verdict"].dims, distance.astype(np.float32))
    found["verdict"] = found["verdict"].max("time")
    sizes = {axis: chunk.sizes[axis] for axis in axes}
    return xr.Dataset(
        {name: _on_grid(found.variables[name], sizes) for name in (*names, "verdict")}
    )


def _on_grid(variable: xr.Variable, grid_sizes: Mapping[str, int]) -> xr.Variable:
    """With the grid's dimensions in place of ``scenario``."""
    sizes: dict[Hashable, int] = {}
    for dim, size in variable.sizes.items():
        sizes.update(grid_sizes.items() if dim == "scenario" else [(dim, size)])
    return xr.Variable(list(sizes), variable.values.reshape(list(sizes.values())))


def _chunks(question: Question, values_in_scenario: int, scenarios: int) -> dict[Hashable, int]:
    """At most so many `scenarios` to a task, along the last dimensions first; and then blocks."""
    chunks: dict[Hashable, int] = {}
    for axis, values in reversed(grid(question.plan).items()):
        room = max(1, scenarios // math.prod(chunks.values()))
        chunks[axis] = math.ceil(len(values) / math.ceil(len(values) / room))  # in equal parts
    history = question.model.history
    per_block = max(math.prod(chunks.values()) * values_in_scenario, history.whole.moments_in_block)
    return {"time": int(np.clip(_TASK_VALUES // per_block, 1, history.times.size))} | chunks


def _template(
    question: Question, names: Sequence[str], chunks: Mapping[Hashable, int]
) -> xr.Dataset:
    """The sweep's results, described but with no values."""
    history, axes = question.model.history, grid(question.plan)
    coords: dict[str, Any] = {"time": history.times, "channel": np.array(history.channels, object)}
    if "counterfactual_spectrum" in names:
        coords["frequency"] = history.frequencies
    sizes = {dim: len(values) for dim, values in (coords | axes).items()}
    if math.prod(sizes.values()) > MAX_VALUES:
        raise UsageError(
            f"the sweep would hold more than the limit of {MAX_VALUES:,} values; use fewer scenarios"
        )
    dims = ["time", *axes, "channel"]
    shapes = {
        name: (dims + ["frequency"] * name.endswith("spectrum"), np.float32) for name in names
    } | {"verdict": (dims[1:], np.int8)}
    blanks = {name: blank(own, kind, sizes, chunks).data for name, (own, kind) in shapes.items()}
    described = schema.build(schema.BEARINGS, coords | blanks, unit=history.unit, grid=axes)
    return whatif.label(described, question.model.graph)


@measuring_again_if_damaged
def sweep(
    site: SitePath | Site,
    *interventions: str,
    asset: str | None = None,
    spectra: bool = False,
    reference: str | None = None,
    address: str | None = None,
    executor: Executor | None = None,
) -> xr.Dataset:
    """Apply interventions together to every block of the archive.

    Parameters
    ----------
    interventions
        Such as ``"cut B3->B1"``. One with several values, such as ``"scale B4->B1 0:2:11"``,
        becomes a dimension, here named ``scale B4->B1``.
    asset
        Needed if the site has several bearings assets.
    spectra
        Also keep each block's spectrum.
    reference
        A day, such as ``"2004-02-18"``, to measure each spectrum's distance from.
    address, executor
        As for `run`.

    Returns
    -------
    xarray.Dataset
        ``counterfactual_rms`` and ``verdict``, opened lazily from a new store in the asset's
        ``sweeps`` folder. The attribute ``store`` says where.
    """
    wanted = {
        "counterfactual_rms": True,
        "counterfactual_spectrum": spectra,
        "spectral_distance": reference is not None,
    }
    names = [name for name, on in wanted.items() if on]
    effort = _SPECTRA_EFFORT if len(names) > 1 else 1
    with asking(site, asset, interventions, address, executor, effort) as question:
        history, rate = (
            question.model.history,
            question.model.history.blocks.layout.rate if effort > 1 else None,
        )
        values = len(history.channels) * (history.frequencies.size if rate else 1)
        chunks = _chunks(question, values, _TASK_SCENARIOS // effort)
        template = _template(question, names, chunks).assign_attrs(
            interventions="; ".join(interventions),
            asset=history.asset.name,
            format_version=FORMAT_VERSION,
        )
        target = None if reference is None else question.mean_spectrum(str(reference))
        points = {f"{axis} value": (axis, list(own)) for axis, own in grid(question.plan).items()}
        placed = whatif.placing(question.model, slice(None)).assign(points)
        inputs = history.whole.indicators(whatif.INDICATORS, lazily=True).assign(placed.variables)
        function = partial(
            _sweep_chunk,
            twins=question.twins,
            plan=question.plan,
            names=names,
            rate=rate,
            reference=target,
        )
        parent = history.asset.folder / sweeps.SWEEPS
        store = parent / f"{runs.new_id(parent)}.zarr"
        codes = write_chunks(
            question.tasks, "sweeping", function, inputs, chunks, template, store, "verdict"
        )
    verdict = template.variables["verdict"].copy(data=np.array(VERDICTS, object)[codes.values])
    return sweeps.finish(store, verdict=verdict).assign_attrs(store=store.url)
