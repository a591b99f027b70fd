"""The steps in order: measure, find the conditions, learn, score and judge.

`watch` runs them all in memory. A nightly run takes the same steps, but keeps what it has
learnt and reviews only the blocks since its last checkpoint.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.vibration import baseline
from twinwatch.hybrid.vibration.conditions import find_conditions
from twinwatch.hybrid.vibration.lives import plan_lives
from twinwatch.hybrid.vibration.normal import learn, score
from twinwatch.hybrid.vibration.review import Memory, Options, Stretch, review
from twinwatch.hybrid.vibration.variables import joined


def watch(
    indicators: xr.Dataset,
    conditions: xr.Dataset | None = None,
    *,
    graph: Graph | Sequence[str] | None = None,
    **options: Any,
) -> xr.Dataset:
    """Judge a machine's whole history, as a nightly run would.

    Parameters
    ----------
    indicators, conditions
        From `measure`, and from `find_conditions` if there is anything to declare.
    graph
        The twin's links, such as ``"B1->B2"``. The default is the paper's graph.
    options
        ``baseline``, ``threshold``, ``limit`` and ``machine_class``, as in the site file.

    Returns
    -------
    xarray.Dataset
        ``judged``, ``alarm``, ``danger``, ``score`` and the other results by time and channel.
    """
    chosen = Options(**options)
    known = find_conditions(indicators) if conditions is None else conditions
    links = (
        graph
        if isinstance(graph, Graph)
        else Graph.build(indicators["channel"].values.tolist(), graph)
    )

    def blocks(rows: np.ndarray | slice) -> tuple[xr.Dataset, xr.Dataset]:
        return indicators.isel(time=rows), known.isel(time=rows)

    def learn_from(rows: np.ndarray, margin: float) -> xr.Dataset:
        return learn(*blocks(rows), graph=links, margin=margin)

    def grow(rows: np.ndarray) -> list[baseline.Stage]:
        return baseline.grow(
            *blocks(rows), lambda own, margin: learn_from(rows[own], margin), chosen.threshold
        )

    verdicts = []
    for planned in plan_lives(known, chosen.baseline, grow):
        normals = [learn_from(stage.sample, stage.margin) for stage in planned.stages]
        life = replace(planned, normals=normals)
        scores = [
            score(*blocks(rows), normal, threshold=chosen.threshold)
            for rows, normal in zip(life.scored_by_stage(), normals, strict=False)
            if rows.stop > rows.start
        ]
        whole = Stretch(life, life.span, *blocks(life.span), joined(scores) if scores else None)
        verdicts.append(review(whole, chosen, Memory.start(life, indicators.sizes["channel"])))
    return joined(verdicts)
