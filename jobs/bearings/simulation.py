"""The recordings of a simulated rig."""

import zlib
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from twinwatch.jobs.ingest.simulated import as_recordings, start_of
from twinwatch.jobs.ingest.staging import Recording
from twinwatch.storage.formats.reading import Table

SHAFT_RPM = 1800.0
_BLOCKS = 144  # in a day
_DOUBLING = 1.5  # days in which a defect's size doubles


def _rig_block(name: str, channels: int, faulty: int, defect: str, severity: float) -> list[Table]:
    from twinwatch.hybrid.causal.rig import Rig, chain

    rig = Rig(chain(channels), faulty=faulty, defect=defect)
    block = rig.block(zlib.crc32(name.encode()), severity=severity, shaft_rpm=SHAFT_RPM)
    return [
        {"time": np.arange(rig.samples) / rig.rate}
        | {f"{name} [g]": row for name, row in zip(rig.channels, block.round(4), strict=True)}
    ]


def recordings(settings: Any) -> list[Recording]:
    rig, start = settings.simulation, start_of(settings)
    days = np.arange(rig.days * _BLOCKS) / _BLOCKS
    age = np.clip(days - rig.onset_day, 0, 5 * _DOUBLING) * (rig.defect != "none")
    names = [f"{start + timedelta(days=day):%Y-%m-%dT%H-%M-%S}Z" for day in days.tolist()]
    severities = (0.5 * (2 ** (age / _DOUBLING) - 1)).tolist()
    return as_recordings(
        partial(_rig_block, name, rig.channels, rig.faulty - 1, rig.defect, severity)
        for name, severity in zip(names, severities, strict=True)
    )
