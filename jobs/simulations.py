"""Simulated recordings, which enter the archive by the same path as files."""

import zlib
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np

from storage.cache import digest
from storage.readers.listing import Entry
from storage.readers.reading import Table

START = datetime(2024, 1, 1)
SHAFT_RPM = 1800.0
_BLOCKS = 144  # in a day
_DOUBLING = 1.5  # days in which a defect's size doubles
_RUN_INTERVAL = timedelta(hours=1)


def _rig_block(name: str, channels: int, faulty: int, defect: str, severity: float) -> list[Table]:
    from hybrid.causal.rig import Rig, chain

    rig = Rig(chain(channels), faulty=faulty, defect=defect)
    block = rig.block(zlib.crc32(name.encode()), severity=severity, shaft_rpm=SHAFT_RPM)
    return [
        {"time": np.arange(rig.samples) / rig.rate}
        | {f"{name} [g]": row for name, row in zip(rig.channels, block.round(4), strict=True)}
    ]


def _actuator_run(
    name: str,
    start: datetime,
    seconds: float,
    gentle: bool,
    optional: bool,
    fault: str,
    severity: float,
) -> list[Table]:
    from hybrid.actuator.simulator import GENTLE, Duty, simulate

    duty = Duty(seconds, **GENTLE) if gentle else Duty(seconds)
    signals = list(simulate(name, duty=duty, fault=fault, severity=severity).items())[
        : None if optional else 4
    ]
    times = np.datetime64(start, "ns") + (np.arange(signals[0][1].size) * 1e9 / duty.rate).astype(
        "m8[ns]"
    )
    return [{"time": times.astype(np.int64)} | dict(signals)]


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


def recordings(settings: Any) -> list[tuple[Entry, partial[list[Table]]]]:
    """What a simulated asset has in place of files."""
    simulation, start = settings.simulation, (settings.start or START).replace(tzinfo=None)
    if settings.kind == "actuator":
        makers = [
            partial(
                _actuator_run,
                name,
                start + n * _RUN_INTERVAL,
                simulation.seconds,
                simulation.gentle,
                simulation.optional_signals,
                *label,
            )
            for n, (name, label) in enumerate(labels(simulation).items())
        ]
    else:
        days = np.arange(simulation.days * _BLOCKS) / _BLOCKS
        age = np.clip(days - simulation.onset_day, 0, 5 * _DOUBLING) * (simulation.defect != "none")
        makers = [
            partial(
                _rig_block,
                f"{start + timedelta(days=day):%Y-%m-%dT%H-%M-%S}Z",
                simulation.channels,
                simulation.faulty - 1,
                simulation.defect,
                severity,
            )
            for day, severity in zip(
                days.tolist(), (0.5 * (2 ** (age / _DOUBLING) - 1)).tolist(), strict=True
            )
        ]
    return [(Entry(make.args[0], 0, digest(make.args)), make) for make in makers]
