"""The runs of a simulated actuator, and their labels."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from twinwatch.jobs.ingest.simulated import as_recordings, start_of
from twinwatch.jobs.ingest.staging import Recording
from twinwatch.storage.formats.contents import MOTION
from twinwatch.storage.formats.reading import Table

_RUN_INTERVAL = timedelta(hours=1)


def _actuator_run(
    name: str,
    start: datetime,
    seconds: float,
    gentle: bool,
    optional: bool,
    fault: str,
    severity: float,
) -> list[Table]:
    from twinwatch.hybrid.actuator.simulator import GENTLE, Duty, simulate

    duty = Duty(seconds, **GENTLE) if gentle else Duty(seconds)
    signals = simulate(name, duty=duty, fault=fault, severity=severity)
    elapsed = (np.arange(signals["position"].size) * 1e9 / duty.rate).astype("m8[ns]")
    times = (np.datetime64(start, "ns") + elapsed).astype(np.int64)
    kept = MOTION.required + MOTION.optional * optional
    return [{"time": times} | {name: signals[name] for name in kept}]


def labels(simulation: Any) -> dict[str, tuple[str, float]]:
    """Each run of an actuator simulation, in order, with its fault and severity."""
    named = {f"healthy/run_{n:03}": ("none", 0.0) for n in range(simulation.healthy)}
    for batch in simulation.tests:
        for _ in range(batch.runs):
            named[f"test/run_{len(named):03}"] = (
                batch.fault,
                batch.severity * (batch.fault != "none"),
            )
    return named


def recordings(settings: Any) -> list[Recording]:
    simulation, start = settings.simulation, start_of(settings)
    duty = simulation.seconds, simulation.gentle, simulation.optional_signals
    return as_recordings(
        partial(_actuator_run, name, start + number * _RUN_INTERVAL, *duty, *label)
        for number, (name, label) in enumerate(labels(simulation).items())
    )
