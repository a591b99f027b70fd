"""The keys of a bearings asset, with their defaults and limits. docs/site.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from twinwatch.hybrid.causal.graph import MAX_ORDER, Link
from twinwatch.hybrid.causal.interventions import Intervention, grid
from twinwatch.hybrid.detection.diagnosis import Geometry
from twinwatch.hybrid.vibration.defaults import MIN_SAMPLES, THRESHOLD
from twinwatch.hybrid.vibration.units import UNITS, known_unit
from twinwatch.jobs.site.sections import Common, Moment, Positive, Section, preset
from twinwatch.storage.formats.reading import MAX_BLOCK
from twinwatch.storage.formats.registry import FORMATS, GENERAL

MAX_NAMED_SCENARIOS = 1000


def _unit(text: str) -> str:
    if not (unit := known_unit(text)):
        raise ValueError(f"{text!r} is not one of {', '.join(UNITS)}")
    return unit


def _scenario(steps: list[str]) -> list[str]:
    if grid([Intervention.parse(step) for step in steps]):
        raise ValueError(
            "a named scenario takes single values; sweep a range with `twinwatch sweep`"
        )
    return steps


def _graph(graph: str | list[str]) -> str | list[str]:
    if isinstance(graph, str) and graph not in ("paper", "discover"):
        raise ValueError(
            f'{graph!r} is not "paper", "discover" or a list of links such as ["B1->B2"]'
        )
    for link in graph if isinstance(graph, list) else ():
        Link.parse(link)
    return graph


MachineClass = Literal["medium rigid", "medium flexible", "large rigid", "large flexible", "none"]
FormatName: Any = Literal[*FORMATS]


class Period(Section):
    start: Moment
    end: Moment

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start.replace(tzinfo=None) >= self.end.replace(tzinfo=None):
            raise ValueError("start must come before end")
        return self


class Condition(Section):
    start: Moment
    speed: Positive | None = None
    load: float | None = None


class RigSimulation(Section):
    days: int = Field(6, ge=1, le=3660)
    channels: int = Field(4, ge=1, le=128)
    faulty: int = Field(2, ge=1)
    defect: Literal["outer race", "inner race", "roller", "cage", "none"] = "outer race"
    onset_day: float = 3.0

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.defect != "none" and self.faulty > self.channels:
            raise ValueError(f"faulty must be one of the {self.channels} channels")
        return self


class Bearings(Common):
    kind: Literal["bearings"]
    format: FormatName = GENERAL
    simulation: Annotated[RigSimulation | None, preset({"rig": {}})] = None
    block_samples: int | None = Field(None, ge=MIN_SAMPLES, le=MAX_BLOCK)
    graph: Annotated[str | list[str], AfterValidator(_graph)] = "paper"
    order: int = Field(1, ge=0, le=MAX_ORDER)
    self_lags: bool = False
    baseline: Annotated[int, Field(ge=12)] | Period | None = None
    threshold: Positive = THRESHOLD
    components: dict[str, list[str]] = {}
    shaft_rpm: Positive | None = None
    geometry: Geometry | None = None
    conditions: list[Condition] = []
    limit: Positive | dict[str, Positive] | None = None
    unit: Annotated[str, AfterValidator(_unit)] | None = None
    machine_class: MachineClass | None = None
    failures: list[Moment] = []
    horizon_hours: Positive | None = None
    scenarios: dict[str, Annotated[list[str], AfterValidator(_scenario)]] = Field(
        {}, max_length=MAX_NAMED_SCENARIOS
    )
