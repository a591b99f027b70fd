import numpy as np
import pandas as pd
import pytest

from benchmarks.peers import dowhy_chain
from twinwatch.hybrid.causal import counterfactual, moments
from twinwatch.hybrid.causal.counterfactual import VERDICTS, Twin
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.interventions import Intervention, grid
from twinwatch.hybrid.causal.power import power
from twinwatch.hybrid.causal.rig import Rig, chain, propagate
from twinwatch.hybrid.detection.spectra import spectral_distance, time_frequency

NAMES = ("B1", "B2", "B3", "B4")
NOISE = Rig(samples=16384).noise(0, severity=1.0)

WHITE = np.pad(np.full(63, 1 / 64), 1, constant_values=1 / 128)  # a variance's share in each bin
BASELINE = np.tile(0.05**2 * WHITE, (4, 1))


def _truth(self_lags):
    coupling = np.pad(chain(4, 1.2), ((0, 0), (0, 0), (0, 1)))
    coupling[range(4), range(4), 1:] = np.array([0.9, -0.5]) * self_lags
    return coupling


def _answer(twin, block, *steps):
    """RMS from moments, waveforms from samples, and verdicts."""
    altered = counterfactual.alter(twin, [Intervention.parse(step) for step in steps])
    products = moments.block_moments(block * moments.taper(np.zeros(block.shape[1], bool)))[None]
    ratio = power([altered], products)
    verdicts = np.array(VERDICTS)[altered.verdicts()]
    return (
        np.sqrt(ratio[0]) * block.std(axis=1),
        counterfactual.waveform(altered, block, products[0]),
        verdicts,
    )


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("step", ["baseline B39", "remove B20", "scale B7->B8 0,2"])
def test_many_channels_moments_agree_with_their_samples(step, causal):
    """With 40 channels, the power is found among a few inputs or mixtures alone."""
    names, coupling = tuple(f"B{n + 1}" for n in range(40)), chain(40)
    block = propagate(coupling, np.random.default_rng(0).normal(size=(40, 8192)))
    flat = np.pad(np.ones(63), 1, constant_values=0.5) / 64 * np.linspace(0.2, 1, 65)
    twin = Twin(
        Graph(names, coupling != 0, causal), coupling, 0.5 * coupling, np.tile(flat, (40, 1))
    )
    rms, waveforms, _ = _answer(twin, block - block.mean(axis=1, keepdims=True), step)
    np.testing.assert_allclose(rms, waveforms.std(axis=2), rtol=0.01)
    assert np.abs(rms / block.std(axis=1) - 1).max() > 0.1


def _twin(coupling, causal=True):
    graph = Graph(NAMES, coupling != 0, causal)
    return Twin(graph, coupling, 0.8 * coupling, BASELINE, {"2024-01-01": 0.5 * coupling})


@pytest.mark.parametrize("self_lags", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        "set B1->B2@0 0.3",
        "scale B2->B3 1.5",
        "cut B1->B2",
        "remove B2",
        "couplings 2024-01-01",
    ],
)
def test_matches_a_resimulation_with_the_same_noise(step, self_lags):
    coupling = _truth(self_lags)
    changed, noise = coupling.copy(), NOISE.copy()
    match step.split()[0]:
        case "set":
            changed[1, 0, 0] = 0.3
        case "scale":
            changed[2, 1] *= 1.5
        case "cut":
            changed[1, 0] = 0
        case "remove":
            changed[1] = noise[1] = 0
        case "couplings":
            changed *= 0.5
    expected = propagate(changed, noise)
    rms, waveform, _ = _answer(_twin(coupling), propagate(coupling, NOISE), step)
    np.testing.assert_allclose(rms[0], expected.std(axis=1), rtol=0.005)
    np.testing.assert_allclose(waveform[0], expected, atol=0.005 * np.abs(expected).max())


@pytest.mark.parametrize("self_lags", [False, True])
def test_baseline_matches_a_resimulation_without_the_defect(self_lags):
    coupling = _truth(self_lags)
    healthy, changed = Rig(samples=16384, tone=0).noise(0), coupling.copy()
    changed[1] *= 0.8
    expected = propagate(changed, healthy)
    measured = propagate(coupling, Rig(samples=16384, tone=0).noise(0, severity=2.0))
    rms, waveform, _ = _answer(_twin(coupling), measured, "baseline B2")
    np.testing.assert_allclose(rms[0], expected.std(axis=1), rtol=0.02)
    ours, truth, before = (
        time_frequency(x[1], 1.0, slices=1)[0][0] for x in (waveform[0], expected, measured)
    )
    assert (before / truth).max() > 15 and np.abs(10 * np.log10(ours / truth)).max() < 1.5


def test_no_intervention_gives_the_recording():
    block = propagate(_truth(True), NOISE)
    rms, waveform, verdicts = _answer(_twin(_truth(True)), block)
    np.testing.assert_allclose(rms[0], block.std(axis=1), rtol=1e-12)
    np.testing.assert_allclose(waveform[0], block, atol=1e-10)
    assert (verdicts == "as measured").all()


def test_agrees_with_dowhy():
    from dowhy import gcm

    coupling = chain(4, 1.2)[..., :1]
    frame = pd.DataFrame(propagate(coupling, NOISE).T, columns=NAMES)
    theirs = gcm.counterfactual_samples(
        dowhy_chain(frame, coupling[..., 0]), {"B2": lambda _: 0}, frame
    )
    rms, waveform, _ = _answer(_twin(coupling), frame.to_numpy().T, "remove B2")
    np.testing.assert_allclose(waveform[0].T, theirs[list(NAMES)], atol=1e-10)
    np.testing.assert_allclose(rms[0], theirs[list(NAMES)].std(), rtol=0.005)


@pytest.mark.parametrize("self_lags", [False, True])
def test_association_moments_agree_with_samples(self_lags):
    twin, block = _twin(_truth(self_lags), causal=False), propagate(_truth(self_lags), NOISE)
    rms, waveform, _ = _answer(twin, block, "baseline B2", "remove B3")
    np.testing.assert_allclose(rms[0], waveform[0].std(axis=1), rtol=0.005)


def test_association_leaves_others_as_measured_and_cannot_tell():
    block = propagate(_truth(False), NOISE)
    rms, _, verdicts = _answer(_twin(_truth(False), causal=False), block, "cut B1->B2")
    assert verdicts[0].tolist() == ["cannot tell", "association", "cannot tell", "cannot tell"]
    np.testing.assert_allclose(
        rms[0], [block[0].std(), NOISE[1].std(), *block[2:].std(axis=1)], rtol=0.005
    )


@pytest.mark.parametrize(
    "step", ["set B2->B2@1 0.5,1.1", "set B3->B2@0 0.1,0.9", "set B3->B2@1 0.1,2"]
)
def test_instability_is_reported(step):
    rms, waveform, verdicts = _answer(_twin(_truth(False)), propagate(_truth(False), NOISE), step)
    assert verdicts[:, 0].tolist() == ["causal", "unstable"]
    assert np.isfinite(rms[0]).all() and np.isnan(rms[1]).all() and np.isnan(waveform[1]).all()


def test_a_grid_equals_its_points():
    twin, block = _twin(_truth(True)), propagate(_truth(True), NOISE)
    whole = _answer(
        twin, block, "scale B1->B2 0:1:3", "baseline B3", "baseline B2", "set B3->B4@1 0,0.4"
    )[0]
    point = _answer(
        twin, block, "scale B1->B2 0.5", "baseline B3", "baseline B2", "set B3->B4@1 0.4"
    )
    np.testing.assert_allclose(whole[3], point[0][0])
    np.testing.assert_allclose(whole[3], point[1][0].std(axis=1), rtol=0.005)


@pytest.mark.parametrize(
    "text",
    [
        "explode B1",
        "scale B1->B2",
        "set B1 0.5",
        "cut B1->B2@x",
        "couplings monday",
        "set B1->B2 nan",
        "scale B1->B2 0:1:9999999999",
    ],
)
def test_a_wrong_intervention_shows_the_forms(text):
    with pytest.raises(ValueError, match="Write 'set B3->B1@0"):
        Intervention.parse(text)


def test_too_many_scenarios_are_refused():
    with pytest.raises(ValueError, match="past the limit"):
        grid([Intervention.parse(f"scale B{n}->B9 0:1:1000") for n in range(3)])


def test_time_frequency_is_scipys_density():
    from scipy.signal import welch

    density, _ = time_frequency(NOISE[1], 8192.0, slices=1)
    np.testing.assert_allclose(density[0], welch(NOISE[1], 8192.0, nperseg=128, detrend=False)[1])
    assert spectral_distance(10 * density[0], density[0]) == pytest.approx(10)
