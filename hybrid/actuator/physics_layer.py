"""The paper's physics layer: Eq. 1 to 8 by Runge-Kutta, with its Eq. 17 to 20 put right."""

import math

import numpy as np

from twinwatch.hybrid.compiled import kernel

REST = 0.2  # rad/s below which the square root of Eq. 1 turns linear


@kernel
def _acceleration(current: complex, angle: float, speed: float, constants: np.ndarray) -> float:
    pole_pairs, back_emf, inertia, offset, viscous, root = constants
    electrical = pole_pairs * angle + offset
    torque = back_emf * (current.imag * math.cos(electrical) - current.real * math.sin(electrical))
    return (torque - viscous * speed - root * speed / (speed**2 + REST**2) ** 0.25) / inertia


@kernel
def integrate(
    currents: np.ndarray,
    angle: float,
    speed: float,
    constants: np.ndarray,
    period: float,
    steps: int,
) -> np.ndarray:
    """Angle and speed at each sample, taking `steps` steps through the interpolated currents.

    `constants` are pole pairs, back-EMF, inertia, encoder offset, and Eq. 1's two frictions.
    """
    states = np.empty((currents.size, 2))
    h = period / steps
    for n in range(currents.size):
        states[n] = angle, speed
        change = (currents[min(n + 1, currents.size - 1)] - currents[n]) / steps
        for k in range(steps):
            start = currents[n] + k * change
            k1 = _acceleration(start, angle, speed, constants)
            l2 = speed + h * k1 / 2
            k2 = _acceleration(start + change / 2, angle + h * speed / 2, l2, constants)
            l3 = speed + h * k2 / 2
            k3 = _acceleration(start + change / 2, angle + h * l2 / 2, l3, constants)
            l4 = speed + h * k3
            k4 = _acceleration(start + change, angle + h * l3, l4, constants)
            angle += h * (speed + 2 * l2 + 2 * l3 + l4) / 6
            speed += h * (k1 + 2 * k2 + 2 * k3 + k4) / 6
    return states
