from dataclasses import replace

import numpy as np
import pytest

from twinwatch.hybrid.actuator import methods
from twinwatch.hybrid.actuator.calibration import calibrate
from twinwatch.hybrid.actuator.runs import Motor, Run, Setup
from twinwatch.hybrid.actuator.simulator import GENTLE, Duty, simulate
from twinwatch.hybrid.detection.auc import auc

SETUP = Setup(Motor(3, 0.36, 2e-3), 100.0)


def _runs(name, count, duty=Duty(20), **fault):  # noqa: B008
    return [Run.of(simulate(f"{name}{n}", duty=duty, **fault)) for n in range(count)]


def _scores(method, weights, runs):
    return np.concatenate([methods.apply(method, weights, run, SETUP).score for run in runs])


def _run_scores(weights, runs):
    return np.array(
        [
            methods.run_score(weights, run, SETUP, methods.apply("anchored", weights, run, SETUP))
            for run in runs
        ]
    )


@pytest.fixture(scope="module")
def healthy():
    return _runs("healthy", 20)


@pytest.fixture(scope="module")
def weights(healthy):
    return methods.fit("anchored", healthy, SETUP)


@pytest.mark.parametrize(
    ("fault", "least", "sign"),
    [
        ("dry_friction", 0.99, "friction"),
        ("backlash", 0.99, "backlash"),
        ("gain_drift", 0.99, "position gain"),
        ("phase_short", 0.9, None),
        ("eccentricity", 0.85, None),
    ],
)
def test_anchored_sees_each_fault(weights, fault, least, sign):
    faulty = _runs(fault, 8, fault=fault, severity=0.2)
    assert (
        auc(_scores("anchored", weights, _runs("other", 8)), _scores("anchored", weights, faulty))
        > least
    )
    assert sign in (None, methods.apply("anchored", weights, faulty[0], SETUP).sign)


@pytest.mark.parametrize("command", ["sine", "ramps", "random"])
def test_a_friction_step_is_located_to_within_a_second(weights, command):
    before, after = (
        simulate("step", duty=Duty(40, commands=(command,)), fault="dry_friction", severity=s)
        for s in (0, 0.3)
    )
    run = Run.of({name: np.append(before[name][:2300], after[name][2300:]) for name in before})
    score = methods.apply("anchored", weights, run, SETUP).score
    middles = np.arange(score.size) / 10 + 0.5
    high = score > (np.median(score[:150]) + np.median(score[-100:])) / 2
    assert not high[middles < 22].any() and high[middles > 24].all()


def test_a_still_run_cannot_be_told(weights, healthy):
    noise = np.random.default_rng(0).normal(0, 0.01, healthy[0].currents.shape)
    still = replace(healthy[0], position=0 * healthy[0].position, currents=noise)
    assert np.isnan(_run_scores(weights, [still])).all() and not methods.dead_signal(still)


def test_a_dead_sensor_is_named_and_scores_nothing(weights, healthy):
    broken = [
        replace(healthy[0], currents=healthy[0].currents * [[1], [0], [1]]),
        replace(healthy[1], position=0 * healthy[1].position),
    ]
    assert [methods.dead_signal(run) for run in broken] == ["i_b", ""]  # the second is a stall
    assert np.isnan(_run_scores(weights, broken)).all()


def test_the_encoders_offset_and_the_friction_are_learnt(healthy):
    learnt = calibrate([replace(run, position=run.position + 0.7) for run in healthy], SETUP)
    assert np.exp(1j * learnt["offset"]) == pytest.approx(np.exp(-2.1j), abs=0.01)
    assert learnt["balance"][0] == pytest.approx(0.15, rel=0.08)


@pytest.mark.parametrize(
    ("change", "setup", "message"),
    [
        (lambda run: run, Setup(Motor(4, 0.36, 2e-3), 100.0), "pole_pairs = 3"),
        (lambda run: replace(run, currents=run.currents[[0, 2, 1]]), SETUP, "phases look swapped"),
        (
            lambda run: replace(run, position=np.degrees(run.position)),
            SETUP,
            'position_unit = "deg"',
        ),
        (lambda run: run, Setup(Motor(3, 0.36, 2e-1), 100.0), "check inertia"),
        (lambda run: run, Setup(Motor(3, 36, 2e-3), 100.0), "back_emf"),
        (lambda run: run, replace(SETUP, rate=1000.0), "sample rate"),
        (
            lambda run: Run(run.currents[:, ::12], run.position[::12], run.known[::12], {}),
            replace(SETUP, rate=100 / 12),
            "alias",
        ),
    ],
)
def test_what_cannot_fit_is_named(healthy, change, setup, message):
    with pytest.raises(ValueError, match=message):
        calibrate([change(run) for run in healthy], setup)


def test_the_published_ranking_of_reconstruction_holds():
    runs = _runs("gentle", 16, Duty(8, **GENTLE))
    errors = {}
    for method in ("pilstm", "physics", "lstm"):
        learnt = methods.fit(method, runs[:12], SETUP)
        errors[method] = np.mean(
            [methods.rmse(run, methods.apply(method, learnt, run, SETUP)) for run in runs[12:]]
        )
    assert errors["pilstm"] < errors["physics"] < errors["lstm"]


def test_the_physics_layer_never_sees_the_measured_position():
    runs = _runs("gentle", 3, Duty(8, **GENTLE))
    learnt = methods.fit("pilstm", runs, replace(SETUP, epochs=5))
    moved = replace(runs[0], position=runs[0].position + 5.0 * (np.arange(800) > 400))
    first, second = (methods.apply("pilstm", learnt, run, SETUP) for run in (runs[0], moved))
    np.testing.assert_allclose(first.reconstruction, second.reconstruction, atol=0.01)
    assert second.score[-1] == pytest.approx(
        ((second.reconstruction - moved.position)[-100:] ** 2).sum(), rel=0.01
    )


def test_deep_sad_sees_heavy_friction(healthy):
    learnt = methods.fit("deep_sad", healthy, SETUP)
    faulty = _runs("heavy", 8, fault="dry_friction", severity=0.5)
    assert (
        auc(_scores("deep_sad", learnt, _runs("other", 8)), _scores("deep_sad", learnt, faulty))
        > 0.85
    )
