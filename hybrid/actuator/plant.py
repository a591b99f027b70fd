"""The simulated actuator's motor and mechanics."""

import math
from typing import NamedTuple

from twinwatch.hybrid.compiled import kernel

Phases = tuple[float, float, float]
_SIN_120 = 3**0.5 / 2


class Windings(NamedTuple):
    """Three star-connected phases."""

    pole_pairs: float = 3.0
    back_emf: float = 0.36  # V s/rad
    resistance: float = 1.5  # ohm
    inductance: float = 4e-3  # H
    short: float = 0.0  # share of phase a's turns that are lost
    eccentricity: float = 0.0  # share by which the air gap varies over a turn


class Mechanics(NamedTuple):
    """The rotor and gearbox, as the motor feels them."""

    inertia: float = 2e-3  # kg m²
    viscous: float = 5e-3  # N m s/rad
    dry: float = 0.15  # N m, sliding
    breakaway: float = 1.25  # static over sliding friction
    cogging: float = 0.008  # N m, six times an electrical turn
    travel: float = 40.0  # rad to either end stop
    backlash: float = 0.02  # rad at the motor
    gear: float = 100.0


@kernel
def around(sine: float, cosine: float) -> Phases:
    """The sines of an angle, and of that angle less 120 and 240 degrees."""
    return sine, -0.5 * sine - _SIN_120 * cosine, -0.5 * sine + _SIN_120 * cosine


@kernel
def emf_constants(motor: Windings, angle: float) -> Phases:
    """Each phase's back-EMF over speed, which is also its torque over current (Eq. 3 to 6)."""
    a, b, c = around(math.sin(motor.pole_pairs * angle), math.cos(motor.pole_pairs * angle))
    if motor.eccentricity:
        x, y, z = around(math.sin(angle), math.cos(angle))
        a, b, c = (
            a * (1 + motor.eccentricity * x),
            b * (1 + motor.eccentricity * y),
            c * (1 + motor.eccentricity * z),
        )
    return -motor.back_emf * a * (1 - motor.short), -motor.back_emf * b, -motor.back_emf * c


@kernel
def _slopes(motor: Windings, current: Phases, drive: Phases) -> Phases:
    turns = 1 - motor.short
    a = (drive[0] - turns * motor.resistance * current[0]) / turns**2
    b = drive[1] - motor.resistance * current[1]
    c = drive[2] - motor.resistance * current[2]
    star = (a + b + c) / (2 + 1 / turns**2)  # the voltage that keeps the currents' sum at zero
    return (
        (a - star / turns**2) / motor.inductance,
        (b - star) / motor.inductance,
        (c - star) / motor.inductance,
    )


@kernel
def step_motor(
    motor: Windings, current: Phases, voltage: Phases, angle: float, speed: float, step: float
) -> tuple[Phases, float]:
    """The currents one step on, by the midpoint rule, and the torque meanwhile (Eq. 2)."""
    k = emf_constants(motor, angle + speed * step / 2)
    drive = (voltage[0] - k[0] * speed, voltage[1] - k[1] * speed, voltage[2] - k[2] * speed)
    a, b, c = _slopes(motor, current, drive)
    middle = (current[0] + a * step / 2, current[1] + b * step / 2, current[2] + c * step / 2)
    a, b, c = _slopes(motor, middle, drive)
    after = (current[0] + a * step, current[1] + b * step, current[2] + c * step)
    return after, k[0] * middle[0] + k[1] * middle[1] + k[2] * middle[2]


@kernel
def step_rotor(
    body: Mechanics, torque: float, angle: float, speed: float, step: float
) -> tuple[float, float]:
    """The angle and speed one step on. Friction sticks, and the end stops do not bounce."""
    if speed == 0 and abs(torque) <= body.dry * body.breakaway:
        return angle, 0.0
    friction = math.copysign(body.dry, speed if speed else torque) + body.viscous * speed
    after = speed + step * (torque - friction) / body.inertia
    if after * speed < 0:
        after = 0.0
    angle += step * (speed + after) / 2
    if abs(angle) > body.travel:
        return math.copysign(body.travel, angle), 0.0
    return angle, after
