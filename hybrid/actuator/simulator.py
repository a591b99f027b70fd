"""Simulated runs of an actuator: commands, loads, spread between units, faults and sensors."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinwatch.hybrid.actuator.drive import Controller, run_loop
from twinwatch.hybrid.actuator.plant import Mechanics, Windings
from twinwatch.hybrid.actuator.runs import SIGNALS

COMMANDS = ("steps", "ramps", "sine", "chirp", "random")
# A duty under which the published physics layer stays within one pole pitch of the rotor.
GENTLE: dict[str, Any] = {"speed": 5.0, "load": 0.01, "commands": ("ramps", "sine", "chirp")}
_ENCODER = 2 * np.pi / 4096  # rad
_CURRENT_NOISE = 0.01  # A
_OUTPUT_NOISE = 2e-5  # rad


@dataclass(frozen=True)
class Duty:
    """How hard an actuator is worked."""

    seconds: float = 50.0
    rate: float = 100.0  # Hz
    speed: float = 15.0  # rad/s, the fastest command
    load: float = 0.03  # N m, the largest steady part
    spread: float = 0.02  # standard deviation of friction and windings between runs, as a share
    commands: tuple[str, ...] = COMMANDS


def _command(kind: str, time: np.ndarray, speed: float, random: np.random.Generator) -> np.ndarray:
    if kind in ("steps", "ramps"):
        low, high = (0.6, 1.4) if kind == "steps" else (1.5, 4.0)  # s between knots
        knots = np.cumsum(random.uniform(low, high, int(2 * time[-1]) + 3))
        knots -= knots[0]
        moves = np.diff(knots) * speed * random.uniform(0.15, 0.7, knots.size - 1)
        levels = [0.0]
        for move in moves:
            outward = abs(levels[-1]) + move < 2 * speed and random.random() < 0.4
            levels.append(levels[-1] + np.copysign(move, levels[-1]) * (1 if outward else -1))
        return (
            np.interp(time, knots, levels)
            if kind == "ramps"
            else np.array(levels)[knots.searchsorted(time, "right") - 1]
        )
    if kind == "random":
        hertz, phases = random.uniform(0.05, 0.5, (6, 1)), random.random((6, 1))
        wave = (np.sin(2 * np.pi * (hertz * time + phases)) / hertz).sum(axis=0)
    else:
        wave = np.sin(
            2 * np.pi * random.uniform(0.1, 0.3) * time * (1 + (kind == "chirp") * time / time[-1])
        )
    return wave * random.uniform(0.5, 1) * speed / np.abs(np.gradient(wave, time)).max()


def simulate(
    name: str,
    *,
    duty: Duty = Duty(),
    fault: str = "none",
    severity: float = 0.0,
    step: float = 1e-4,
) -> dict[str, np.ndarray]:
    """One run's signals, seeded from its name.

    Parameters
    ----------
    fault, severity
        At a severity of 0.2: ``dry_friction`` is 1.2 times nominal, ``backlash`` is 3 times,
        ``phase_short`` has lost a fifth of a phase's turns, ``eccentricity`` varies the air gap
        by a fifth, and ``gain_drift`` has lost a fifth of the position gain.
    step
        The integration step in seconds.
    """
    random = np.random.default_rng(zlib.crc32(name.encode()))
    motor, body, control = Windings(), Mechanics(), Controller()
    dry, viscous, resistance, play = 1 + duty.spread * random.normal(size=4) * (1, 4, 1, 2)
    size = dict.fromkeys(
        ("none", "dry_friction", "backlash", "phase_short", "eccentricity", "gain_drift"), 0.0
    )
    if fault not in size:
        raise ValueError(f"unknown fault {fault!r}; choose from {', '.join(size)}")
    size[fault] = float(severity)
    motor = motor._replace(
        resistance=motor.resistance * resistance,
        short=size["phase_short"],
        eccentricity=size["eccentricity"],
    )
    body = body._replace(
        dry=body.dry * dry * (1 + size["dry_friction"]),
        viscous=body.viscous * viscous,
        backlash=body.backlash * play * (1 + 10 * size["backlash"]),
    )
    control = control._replace(position_gain=control.position_gain * (1 - size["gain_drift"]))

    time = np.arange(round(duty.seconds * duty.rate)) / duty.rate
    command = _command(duty.commands[random.integers(len(duty.commands))], time, duty.speed, random)
    gust = np.sin(2 * np.pi * (random.uniform(0.02, 0.08) * time + random.random()))
    load = duty.load * (random.uniform(-1, 1) + 0.3 * random.random() * gust)
    spring = duty.load * random.random() / duty.speed
    record = run_loop(
        motor, body, control, command, load, spring, 1 / duty.rate, round(1 / duty.rate / step)
    )
    record[:3] += random.normal(0, _CURRENT_NOISE, (3, time.size))
    record[3] = np.round(record[3] / _ENCODER) * _ENCODER
    record[4] += random.normal(0, _OUTPUT_NOISE, time.size)
    return dict(zip(SIGNALS, [*record[:4], command, record[4]], strict=True))
