from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks.peers import gem_motor
from twinwatch.hybrid.actuator import physics_layer, plant
from twinwatch.hybrid.actuator.runs import Motor, Run
from twinwatch.hybrid.actuator.simulator import COMMANDS, Duty, simulate


def test_rk4_has_order_four():
    time = np.arange(6) * 0.04
    currents, constants = (
        (0.3 + time) * np.exp(1j * (1.7 + 12 * time)),
        np.array([3, 0.36, 2e-3, 0, 5e-3, 0.02]),
    )

    def slope(t, state):
        phases = [
            (np.interp(t, time, currents) * np.exp(-2j * np.pi * n / 3)).real * 2 / 3
            for n in range(3)
        ]
        torque = sum(-0.36 * np.sin(3 * state[0] - 2 * np.pi * n / 3) * phases[n] for n in range(3))
        return state[1], (
            torque - 5e-3 * state[1] - 0.02 * state[1] / (state[1] ** 2 + 0.04) ** 0.25
        ) / 2e-3

    state = [0.0, 4.0]
    for span in pairwise(time):
        state = solve_ivp(slope, span, state, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]
    errors = [
        np.abs(
            physics_layer.integrate(currents, 0.0, 4.0, constants, 0.04, steps)[-1] - state
        ).max()
        for steps in (4, 8, 16)
    ]
    np.testing.assert_allclose(np.log2(np.divide(errors[:-1], errors[1:])), 4, atol=0.2)


def test_the_motor_agrees_with_gym_electric_motor():
    motor, speed, step = plant.Windings(), 15.0, 1e-4
    system = gem_motor(motor, speed, step)
    wanted = [system.state_names.index(name) for name in ("i_a", "i_b", "i_c", "torque")]
    current, ours, theirs = (0.0, 0.0, 0.0), [], []
    for n in range(1500):
        voltage = 10 * np.cos(70 * n * step + 1 - 2 * np.pi / 3 * np.arange(3)) * (1 + (n > 700))
        current, torque = plant.step_motor(
            motor, current, tuple(voltage), speed * n * step, speed, step
        )
        ours.append([*current, torque])
        theirs.append((system.simulate(voltage / 24) * system.limits)[wanted])
    assert (
        np.abs(np.subtract(ours, theirs)).max(axis=0) < 0.015 * np.abs(theirs).max(axis=0)
    ).all()


@pytest.mark.parametrize("command", COMMANDS)
def test_halving_the_step_changes_nothing_that_matters(command):
    coarse, fine = (
        simulate("run", duty=Duty(10, commands=(command,)), step=step) for step in (1e-4, 5e-5)
    )
    assert (
        np.abs(coarse["position"] - fine["position"]).max() < 0.005
    )  # three counts of the encoder
    assert np.std(coarse["i_a"] - fine["i_a"]) < 0.005  # half the sensor's noise
    assert np.ptp(coarse["position"]) > 3


def test_friction_sticks_and_end_stops_hold():
    body = plant.Mechanics()
    assert plant.step_rotor(body, 1.2 * body.dry, 1.0, 0.0, 1e-4) == (1.0, 0.0)
    assert plant.step_rotor(body, 1.3 * body.dry, 1.0, 0.0, 1e-4)[1] > 0
    assert plant.step_rotor(body, 0.0, 1.0, 1e-4, 1e-4)[1] == 0
    assert plant.step_rotor(body, 1.0, body.travel, 5.0, 1e-4) == (body.travel, 0.0)


def test_steady_torque_is_the_planted_friction():
    run = Run.of(
        simulate(
            "run",
            duty=Duty(30, load=0, spread=0, commands=("ramps",)),
            fault="dry_friction",
            severity=0.2,
        )
    )
    speed = np.gradient(run.position) * 100
    dry = run.torque(Motor(3, 0.36, 2e-3), 0) * np.sign(speed) - 5e-3 * np.abs(speed)
    assert np.median(dry) == pytest.approx(1.2 * 0.15, rel=0.02)


def test_a_run_is_seeded_from_its_name():
    first, again, other = (simulate(name, duty=Duty(3))["position"] for name in "aab")
    assert (first == again).all() and (first != other).any()
