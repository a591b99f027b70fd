"""Ad hoc what-ifs: a grid over the whole archive, or waveforms for chosen blocks."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from hybrid.causal.counterfactual import VERDICTS
from hybrid.causal.graph import MAX_ORDER
from hybrid.causal.interventions import Intervention, grid
from hybrid.detection.spectra import spectral_distance
from jobs.bearings import whatif
from jobs.bearings.pipeline import frequencies, label
from jobs.bearings.study import Study, study
from jobs.errors import UsageError, usage
from jobs.run import open_cluster
from jobs.site import Site, SitePath, load_site
from jobs.work import Work, progress_bars
from storage import runs, schema, signals, sweeps

MAX_VALUES = 2**36  # in a sweep's store
MAX_REPLAYED = 2**27  # samples, which are held in memory
_TASK_VALUES = 2**21
_TASK_SCENARIOS = 256


@contextmanager
def _asking(
    site: SitePath | Site,
    name: str | None,
    texts: Sequence[str],
    address: str | None,
    executor: Executor | None,
) -> Iterator[tuple[Work, Study, list[Intervention]]]:
    """Check the question before Ray starts; then study the asset, which after a run is all cached."""
    site = load_site(site)
    asset = site.asset(name, "bearings")
    seen = signals.load(asset.folder)
    if seen.blocks.empty:
        raise UsageError(f"{asset.name} has no signals yet; use `twinwatch run` first")
    with usage():
        plan = [Intervention.parse(text) for text in texts]
        grid(plan)
        for step in plan:
            step.check(
                seen.layout.channels,
                MAX_ORDER if asset.settings.graph == "discover" else asset.settings.order,
            )
    with ExitStack() as stack:
        executor = executor or stack.enter_context(open_cluster(site, [], address, None))
        work = Work(executor, asset.name, asset.folder, stack.enter_context(progress_bars()))
        learnt = study(work, asset, seen)
        if not learnt.history.ok.any():
            raise ValueError(f"{asset.name} has no running block to ask about")
        yield work, learnt, plan


def _reference(work: Work, learnt: Study, day: str | None) -> np.ndarray | None:
    """A day's mean spectrum (channel, frequency)."""
    if day is None:
        return None
    with usage():
        index = whatif.day_index(learnt, str(day))
    calls = [
        partial(whatif.sweep, case, [[]], True)
        for rows, case in whatif.cases(learnt, [])
        if learnt.history.day[rows[0]] == index
    ]
    return (
        np.ma.masked_invalid(
            np.concatenate(
                [part["spectrum"][:, 0] for part in work.dask("the reference day", calls)]
            )
        )
        .mean(axis=0)
        .filled(np.nan)
    )


def _fill(
    store: str,
    region: tuple[slice, ...],
    cases: list[tuple[np.ndarray, whatif.Case]],
    plan: list[Intervention],
    shapes: dict[str, tuple[int, ...]],
    reference: np.ndarray | None,
) -> np.ndarray:
    """Write one chunk of a sweep, and return its verdicts."""
    size = [part.stop - part.start for part in region]
    chunks = {
        name: np.full((size[0], math.prod(size[1:]), *tail), np.nan, np.float32)
        for name, tail in shapes.items()
    }
    verdict = np.zeros(chunks["counterfactual_rms"].shape[1:], np.int8)
    for rows, case in cases:
        result = whatif.sweep(case, [plan], len(shapes) > 1)
        chunks["counterfactual_rms"][rows], verdict = (
            result["rms"],
            np.maximum(verdict, result["verdict"]),
        )
        if "counterfactual_spectrum" in chunks:
            chunks["counterfactual_spectrum"][rows] = result["spectrum"]
        if reference is not None:
            chunks["spectral_distance"][rows] = spectral_distance(result["spectrum"], reference)
    for name, values in chunks.items():
        sweeps.write_region(store, name, region, values.reshape(*size, *shapes[name]))
    return verdict.reshape(*size[1:], -1)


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
    with _asking(site, asset, interventions, address, executor) as (work, learnt, plan):
        with usage():
            cases = whatif.cases(learnt, [plan])
        axes, count, hertz = grid(plan), len(learnt.history.channels), frequencies(learnt)
        wanted = {
            "counterfactual_rms": True,
            "counterfactual_spectrum": spectra,
            "spectral_distance": reference is not None,
        }
        shapes: dict[str, tuple[int, ...]] = {
            name: (count, hertz.size) if name.endswith("spectrum") else (count,)
            for name, on in wanted.items()
            if on
        }
        sizes = [len(learnt.history.times), *map(len, axes.values())]
        if math.prod(sizes) * max(map(math.prod, shapes.values())) > MAX_VALUES:
            raise UsageError(
                f"the sweep would hold more than the limit of {MAX_VALUES:,} values; use fewer scenarios"
            )
        chunks: list[int] = []
        room = _TASK_SCENARIOS // (8 if len(shapes) > 1 else 1)
        for size in reversed(sizes[1:]):
            chunks.insert(0, min(size, room))
            room //= chunks[0]
        chunks.insert(
            0,
            int(
                np.clip(
                    _TASK_VALUES
                    // (math.prod(chunks) * count * (hertz.size if len(shapes) > 1 else 1)),
                    1,
                    min(sizes[0], 2048),
                )
            ),
        )

        coords = {"time": learnt.history.times, "channel": list(learnt.history.channels)} | (
            {"frequency": hertz} if spectra else {}
        )
        blank = {
            name: np.broadcast_to(np.float32("nan"), (*sizes, *tail))
            for name, tail in shapes.items()
        }
        describe = partial(schema.build, schema.BEARINGS, unit=learnt.history.unit, grid=axes)
        template = label(describe(coords | blank), learnt).assign_attrs(
            interventions="; ".join(interventions), asset=learnt.history.asset.name
        )
        parent = learnt.history.asset.folder / sweeps.SWEEPS
        store = parent / f"{runs.new_id(parent)}.zarr"
        sweeps.create(store, template, dict(zip(("time", *axes), chunks, strict=True)))

        target, calls, regions = _reference(work, learnt, reference), [], []
        cuts = [
            [slice(start, min(start + chunk, size)) for start in range(0, size, chunk)]
            for size, chunk in zip(sizes, chunks, strict=True)
        ]
        for span in cuts[0]:
            inside = [
                (rows, case, (rows >= span.start) & (rows < span.stop)) for rows, case in cases
            ]
            mine = [
                (rows[mask] - span.start, case[mask]) for rows, case, mask in inside if mask.any()
            ]
            for region in product(*cuts[1:]):
                parts = dict(zip(axes, region, strict=True))
                narrowed = [
                    replace(step, values=step.values[parts[step.label]])
                    if len(step.values) > 1
                    else step
                    for step in plan
                ]
                calls.append(
                    partial(_fill, store.url, (span, *region), mine, narrowed, shapes, target)
                )
                regions.append(region)
        verdict = np.zeros((*sizes[1:], count), np.int8)
        for region, found in zip(regions, work.dask("sweeping", calls), strict=True):
            verdict[region] = np.maximum(verdict[region], found)
    return sweeps.finish(
        store, describe({"verdict": np.array(VERDICTS, object)[verdict]})["verdict"]
    )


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
    with _asking(site, asset, interventions, address, executor) as (work, learnt, plan):
        usable, axes = np.flatnonzero(learnt.history.ok.any(axis=1)), grid(plan)
        with usage():
            wanted = np.array(
                [learnt.history.asset.utc(datetime.fromisoformat(str(time))) for time in times]
            )
            cases = whatif.cases(learnt, [plan])
        chosen = np.unique(
            usable[
                np.abs(learnt.history.times[usable].astype(np.int64) - wanted[:, None]).argmin(
                    axis=1
                )
            ]
        )
        shape = (chosen.size, *map(len, axes.values()), len(learnt.history.channels))
        if math.prod(shape) * learnt.history.blocks.layout.samples > MAX_REPLAYED:
            raise UsageError(
                f"the waveforms would hold more than the limit of {MAX_REPLAYED:,} samples; choose fewer"
            )
        singles = [
            case[np.flatnonzero(rows == row)]
            for row in chosen
            for rows, case in cases
            if row in rows
        ]
        parts = work.dask("replaying", [partial(whatif.replay, case, [plan]) for case in singles])
        values: dict[str, Any] = {
            name: np.concatenate([part[key] for part in parts])
            for name, key in (("waveform", "waveform"), ("counterfactual_tfd", "tfd"))
        }
        if (target := _reference(work, learnt, reference)) is not None:
            parts_spectra = work.dask(
                "comparing spectra", [partial(whatif.sweep, case, [plan], True) for case in singles]
            )
            values["spectral_distance"] = spectral_distance(
                np.concatenate([part["spectrum"] for part in parts_spectra]), target
            )
    values = {name: array.reshape(*shape, *array.shape[3:]) for name, array in values.items()}
    values["verdict"] = np.array(VERDICTS, object)[
        np.max([part["verdict"] for part in parts], axis=0)
    ].reshape(shape[1:])
    coords = {
        "time": learnt.history.times[chosen],
        "channel": list(learnt.history.channels),
        "frequency": frequencies(learnt),
        "slice": parts[0]["slice"],
    }
    return label(
        schema.build(schema.BEARINGS, coords | values, unit=learnt.history.unit, grid=axes), learnt
    )
