"""The simulated actuator's closed loop: position, speed and current control, and the inverter."""

import math
from typing import NamedTuple

import numpy as np

from twinwatch.hybrid.actuator.plant import Mechanics, Windings, around, step_motor, step_rotor
from twinwatch.hybrid.compiled import kernel


class Controller(NamedTuple):
    """A proportional position loop around PI loops of speed and of the d and q currents."""

    position_gain: float = 8.0  # 1/s
    speed_limit: float = 20.0  # rad/s
    speed_gain: float = 0.2  # A s/rad
    speed_integral: float = 3.0  # A/rad
    current_limit: float = 5.0  # A
    current_gain: float = 6.0  # V/A
    current_integral: float = 2000.0  # V/(A s)
    supply: float = 48.0  # V


@kernel
def _limit(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@kernel
def run_loop(
    motor: Windings, body: Mechanics, control: Controller, command: np.ndarray, load: np.ndarray,
    spring: float, period: float, steps: int,
) -> np.ndarray:  # fmt: skip
    """Three currents, the motor's angle and the output's, at each sample of the command.

    A sample lasts `period` seconds and `steps` steps. The load is `load` plus `spring` times
    the output's angle, in N m at the motor.
    """
    record = np.empty((5, command.size))
    step = period / steps
    current = (0.0, 0.0, 0.0)
    angle = output = command[0]
    speed = demand_sum = d_sum = q_sum = 0.0
    half = control.supply / 2
    for n in range(command.size):
        record[:, n] = current[0], current[1], current[2], angle, output / body.gear
        following = min(n + 1, command.size - 1)
        for k in range(steps):
            target = command[n] + (command[following] - command[n]) * k / steps
            slow = _limit(control.position_gain * (target - angle), control.speed_limit) - speed
            demand_sum = _limit(
                demand_sum + control.speed_integral * slow * step, control.current_limit
            )
            demand = _limit(control.speed_gain * slow + demand_sum, control.current_limit)

            sine, cosine = math.sin(motor.pole_pairs * angle), math.cos(motor.pole_pairs * angle)
            s, c = around(sine, cosine), around(cosine, -sine)
            d_error = -(c[0] * current[0] + c[1] * current[1] + c[2] * current[2]) * 2 / 3
            q_error = demand + (s[0] * current[0] + s[1] * current[1] + s[2] * current[2]) * 2 / 3
            d_sum = _limit(d_sum + control.current_integral * d_error * step, half)
            q_sum = _limit(q_sum + control.current_integral * q_error * step, half)
            d, q = control.current_gain * d_error + d_sum, control.current_gain * q_error + q_sum
            # The inverter is averaged over its switching, and cannot pass its rails.
            voltage = (
                _limit(d * c[0] - q * s[0], half),
                _limit(d * c[1] - q * s[1], half),
                _limit(d * c[2] - q * s[2], half),
            )

            current, torque = step_motor(motor, current, voltage, angle, speed, step)
            sixfold = 32 * s[0] * s[1] * s[2] * c[0] * c[1] * c[2]
            torque += body.cogging * sixfold - load[n] - spring * output
            angle, speed = step_rotor(body, torque, angle, speed, step)
            output = angle + _limit(output - angle, body.backlash / 2)
    return record
