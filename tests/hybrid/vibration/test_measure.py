import numpy as np
import pytest
from scipy import signal, stats

import twinwatch
from benchmarks.pump import Pump

G = 9806.65  # mm/s²


def measured(block, rate=8192.0, unit="g"):
    signals = Pump(rate).signals(np.atleast_2d(block)[None])
    signals.samples.attrs["units"] = unit
    return twinwatch.measure(signals).isel(time=0)


def tone(hertz, seconds, rate=8192.0):
    """Of unit RMS."""
    return 2**0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate + 1)


@pytest.mark.parametrize("hertz", [10, 12, 13.3, 24.67, 157.1, 990])
@pytest.mark.parametrize(("seconds", "rate"), [(0.25, 8192), (1, 20480), (7.3, 2560)])
def test_a_tones_velocity_is_its_acceleration_over_its_angular_frequency(hertz, seconds, rate):
    found = measured(1 + 0.2 * tone(hertz, seconds, rate), rate)
    assert found.velocity.item() == pytest.approx(0.2 * G / (2 * np.pi * hertz), rel=0.01)


def test_only_tones_within_the_band_count():
    found = measured(tone(4, 2) + tone(30, 2) + 3 * tone(120, 2) + 50 * tone(1500, 2))
    velocities = np.array([1 / 4, 1 / 30, 3 / 120]) * G / (2 * np.pi)
    assert found.velocity.item() == pytest.approx(np.linalg.norm(velocities[1:]), rel=0.01)
    assert found.slow_velocity.item() == pytest.approx(np.linalg.norm(velocities), rel=0.01)


def test_white_noise_has_the_velocity_of_its_integral():
    noise = np.random.default_rng(0).normal(size=(100, 1, 65536))
    found = twinwatch.measure(Pump().signals(noise)).velocity
    expected = G / (2 * np.pi) * np.sqrt((1 / 10 - 1 / 1000) / 4096)
    assert np.sqrt((found**2).mean()).item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [("m/s^2", 1000 / 314.16), ("m/s²", 1000 / 314.16), ("mg", G / 314160), ("mm/s", 1), ("ips", 25.4), ("V", np.nan)],
)  # fmt: skip
def test_units(unit, expected):
    assert measured(tone(50, 1), unit=unit).velocity.item() == pytest.approx(
        expected, rel=0.01, nan_ok=True
    )


@pytest.mark.parametrize("settling", [0.05, 0.3, 3])
def test_a_settling_sensor_gives_no_false_velocity(settling):
    drift = 2 * np.exp(-np.arange(8192) / 8192 / settling)
    found = measured(drift + 0.05 * tone(25, 1))
    assert found.velocity.item() == pytest.approx(0.05 * G / (2 * np.pi * 25), rel=0.02)


def test_impulses_and_bands_agree_with_scipy():
    block = Pump(samples=16384).history(1, defect=3)[0]
    found = measured(block)
    np.testing.assert_allclose(found["kurtosis"], stats.kurtosis(block, 1, fisher=False), rtol=1e-4)
    np.testing.assert_allclose(
        found.peak, np.abs(block.T - block.mean(axis=1)).max(axis=0), rtol=1e-5
    )
    power = signal.periodogram(block, scaling="spectrum")[1][:, 65:]
    bands = np.add.reduceat(power, np.arange(8) * 1024, axis=1)
    np.testing.assert_allclose(found.spectrum, 10 * np.log10(bands), atol=1)


def test_a_knock_moves_the_peak_and_not_the_spectrum():
    block = Pump().history(1)[0]
    knocked = block.copy()
    knocked[:, 2000:2040] += 3 * np.sin(np.arange(40) * 2)
    calm, found = measured(block), measured(knocked)
    assert (found.peak > 8 * calm.peak).all() and abs(found.spectrum - calm.spectrum).max() < 0.5
