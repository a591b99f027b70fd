"""Every key of the site file, with its default and its limits. docs/site.md explains them."""

import codecs
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hybrid.actuator.runs import Motor
from hybrid.causal.graph import MAX_ORDER, Link
from hybrid.causal.interventions import Intervention, grid
from hybrid.detection.diagnosis import Geometry
from hybrid.vibration.defaults import MIN_SAMPLES, THRESHOLD
from hybrid.vibration.units import UNITS, known_unit
from storage.readers.reading import MAX_BLOCK

MAX_NAMED_SCENARIOS = 1000


def _midnight(value: Any) -> Any:
    return datetime.combine(value, time()) if type(value) is date else value


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise ValueError(str(error)) from None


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


Moment = Annotated[datetime, BeforeValidator(_midnight)]
Positive = Annotated[float, Field(gt=0)]
Fault = Literal["none", "dry_friction", "backlash", "phase_short", "eccentricity", "gain_drift"]
MachineClass = Literal["medium rigid", "medium flexible", "large rigid", "large flexible", "none"]
Method = Literal["anchored", "pilstm", "physics", "lstm", "deep_sad"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Event(Section):
    time: Moment
    note: str = "event"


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


class Batch(Section):
    fault: Fault = "none"
    severity: float = Field(0.0, ge=0, lt=1)
    runs: int = Field(20, ge=1, le=100_000)


class ActuatorSimulation(Section):
    healthy: int = Field(60, ge=0, le=100_000)
    tests: list[Batch] = []
    seconds: float = Field(50.0, ge=2, le=3600)
    gentle: bool = False
    optional_signals: bool = False


_PRESETS: dict[str, Any] = {
    "rig": {},
    "paper": {
        "gentle": True,
        "tests": [{"runs": 9}]
        + [{"fault": "dry_friction", "severity": s} for s in (0.2, 0.35, 0.5)],
    },
}


def _preset(value: Any) -> Any:
    if isinstance(value, str) and value not in _PRESETS:
        raise ValueError(
            f'{value!r} is not a preset; they are "rig" for bearings and "paper" for an actuator'
        )
    return _PRESETS[value] if isinstance(value, str) else value


class Common(Section):
    source: str | None = Field(None, repr=False)
    include: str = "*"
    rate: Positive | None = None
    columns: dict[str, str] = {}
    day_first: bool | None = None
    repeated_hour: Literal["first", "second"] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    start: Moment | None = None
    events: list[Event] = []
    stale_hours: Positive | None = None
    seed: int = Field(0, ge=0, lt=2**31)


class Bearings(Common):
    kind: Literal["bearings"]
    format: Literal["ims", "femto", "table"] = "table"
    simulation: Annotated[RigSimulation | None, BeforeValidator(_preset)] = None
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


class Actuator(Common):
    kind: Literal["actuator"]
    format: Literal["table"] = "table"
    simulation: Annotated[ActuatorSimulation | None, BeforeValidator(_preset)] = None
    healthy: str = "healthy/*"
    labels: str | None = Field(None, repr=False)
    motor: Motor | None = None
    methods: list[Method] = Field(["anchored"], min_length=1)
    folds: int = Field(3, ge=2, le=100)
    window: int = Field(100, ge=20, le=100_000)
    step: int = Field(10, ge=1)
    false_alarm_rate: float = Field(0.05, ge=1e-4, le=0.25)
    position_unit: Literal["rad", "deg", "rev"] | Positive = "rad"
    position_wrap: Positive | None = None
    epochs: int = Field(250, ge=1, le=100_000)
    lstm_search: bool = False

    @model_validator(mode="after")
    def _has_motor(self) -> Self:
        if not (self.motor or self.simulation):
            raise ValueError(
                "motor is missing; from the datasheet, add motor = { pole_pairs = 3, back_emf = 0.36, inertia = 2e-3 }"
            )
        return self


class SiteFile(Section):
    archive: str = "archive"
    timezone: str = "UTC"
    keep_days: float = Field(30.0, ge=0, le=100_000)
    webhook: str | None = Field(None, pattern=r"^https?://", repr=False)
    assets: dict[str, Annotated[Bearings | Actuator, Field(discriminator="kind")]] = Field(
        min_length=1
    )
