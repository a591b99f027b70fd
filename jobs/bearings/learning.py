"""From an asset's history to its lives, their normals and its graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from twinwatch.hybrid.causal import discovery
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.vibration import baseline, normal, quality
from twinwatch.hybrid.vibration.baseline import Stage, evenly_spaced
from twinwatch.hybrid.vibration.defaults import MIN_SAMPLES
from twinwatch.hybrid.vibration.lives import Life, plan_lives
from twinwatch.hybrid.vibration.review import Options
from twinwatch.hybrid.vibration.twin import widen
from twinwatch.hybrid.vibration.variables import as_arrays, as_dataset
from twinwatch.jobs.bearings import declared
from twinwatch.jobs.bearings.history import Excerpt, History
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.jobs.compute.steps import Step, versioned
from twinwatch.jobs.compute.tasks import Tasks
from twinwatch.storage.archive.cache import Arrays
from twinwatch.storage.folder import Folder

LEVELS = (
    "steady_moments",
    "steady_power",
    "spectrum",
    "line_level",
    "kurtosis",
    "peak",
    "velocity",
)
_DISCOVERY_BLOCKS = 256


@versioned(1)
def learn(healthy: Excerpt, graph: Graph, margin: float) -> Arrays:
    """One stage's normal."""
    return as_arrays(normal.learn(*healthy.labelled(LEVELS), graph=graph, margin=margin))


@versioned(1)
def grow(candidates: Excerpt, graph: Graph, threshold: float) -> Arrays:
    """A growing baseline's stages, as a table with a row for each. Their normals stay in the cache."""

    def normal_of(rows: np.ndarray, margin: float) -> xr.Dataset:
        step = Step.of(learn, candidates[rows], graph, margin)
        return as_dataset(step.result(candidates.blocks.folder))

    stages = baseline.grow(*candidates.labelled(LEVELS), normal_of, threshold)
    return baseline.as_table(stages, len(candidates.blocks))


@versioned(1)
def discover(blocks: Blocks, kept: np.ndarray, seed: int) -> Arrays:
    """The graph of a baseline."""
    length = min(blocks.lengths.min(), max(discovery.MAX_SAMPLES // len(blocks), MIN_SAMPLES))
    samples = np.array([quality.prepare(block)[0][kept, :length] for block in blocks], float)
    found = discovery.discover(samples, seed=seed)
    return {
        "coupling": widen(found.coupling, kept, 0),
        "stability": widen(found.stability, kept),
        "declined": np.array(found.declined),
    }


class Normals(Sequence[xr.Dataset]):
    """A life's normals, each learnt or read from the cache when it is first wanted."""

    def __init__(self, folder: Folder, steps: list[Step]) -> None:
        self.folder, self.steps = folder, steps
        self._loaded: dict[str, xr.Dataset] = {}

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, stage: Any) -> Any:
        if (step := self.steps[stage]).key not in self._loaded:
            self._loaded[step.key] = as_dataset(step.result(self.folder))
        return self._loaded[step.key]


@dataclass(frozen=True)
class Model:
    """What has been learnt of a machine. `learning` has the steps behind each life's normals."""

    history: History
    options: Options
    components: dict[str, list[int]]
    graph: Graph
    discovered: Arrays
    lives: list[Life]
    learning: list[list[Step]]

    @cached_property
    def stage(self) -> np.ndarray:
        """By block, the number among all lives' normals of the one that scores it; -1 if none does."""
        stage, before = np.full(self.history.times.size, -1), 0
        for life in self.lives:
            for number, rows in enumerate(life.scored_by_stage(), before):
                stage[rows] = number
            before += len(life.stages)
        return stage

    @property
    def normals(self) -> Normals:
        return Normals(self.history.asset.folder, [step for life in self.learning for step in life])


def _discovered(tasks: Tasks, history: History, lives: list[Life]) -> Arrays:
    """The graph of the first complete baseline, if one is wanted."""
    settings = history.asset.settings
    stage = next((life.stages[-1] for life in lives if life.complete), None)
    if settings.graph != "discover" or stage is None:
        return {}
    kept, whole = quality.complete(history.ok[stage.rows])
    rms = history.rms[stage.rows[whole]][:, kept]
    size = (rms / np.median(rms, axis=0)).max(axis=1)
    rows = stage.rows[whole][size <= max(1.5, np.median(size))]  # none with a spike
    blocks = history.blocks[evenly_spaced(rows, at_most=_DISCOVERY_BLOCKS)]
    return tasks.cached("discovering the graph", [Step.of(discover, blocks, kept, settings.seed)])[
        0
    ]


def learn_model(tasks: Tasks, history: History) -> Model:
    """Find each life's baseline, and learn its normals."""
    asset, channels = history.asset, history.channels
    options = declared.options_of(asset, channels)
    components = declared.components_of(asset.settings, channels)
    listed = graph = declared.graph_of(asset.settings, channels)

    def stages_among(rows: np.ndarray) -> list[Stage]:
        step = Step.of(grow, history.whole[rows], listed, options.threshold)
        return baseline.from_table(tasks.cached("growing the baseline", [step])[0])

    def step_of(stage: Stage) -> Step:
        return Step.of(
            learn, history.whole[stage.sample], graph if stage.complete else listed, stage.margin
        )

    lives = plan_lives(history.conditions, options.baseline, stages_among)
    if (discovered := _discovered(tasks, history, lives)) and not str(discovered["declined"]):
        graph = Graph(channels, discovered["coupling"] != 0, True)
    learning = [list(map(step_of, life.stages)) for life in lives]
    tasks.prepare(
        "learning what is normal", [step for steps in learning for step in steps], together=4
    )
    lives = [
        replace(life, normals=Normals(asset.folder, steps))
        for life, steps in zip(lives, learning, strict=True)
    ]
    return Model(history, options, components, graph, discovered, lives, learning)
