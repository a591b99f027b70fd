"""The keys of an actuator, with their defaults and limits. docs/site.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from twinwatch.hybrid.actuator.detectors import DEFAULT, DETECTORS
from twinwatch.hybrid.actuator.runs import Motor
from twinwatch.jobs.site.sections import Common, Positive, Section, preset

Fault = Literal["none", "dry_friction", "backlash", "phase_short", "eccentricity", "gain_drift"]
Method: Any = Literal[*DETECTORS]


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
    "paper": {
        "gentle": True,
        "tests": [{"runs": 9}]
        + [{"fault": "dry_friction", "severity": s} for s in (0.2, 0.35, 0.5)],
    },
}


class Actuator(Common):
    kind: Literal["actuator"]
    format: Literal["table"] = "table"
    simulation: Annotated[ActuatorSimulation | None, preset(_PRESETS)] = None
    healthy: str = "healthy/*"
    labels: str | None = Field(None, repr=False)
    motor: Motor | None = None
    methods: list[Method] = Field([DEFAULT], min_length=1)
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
