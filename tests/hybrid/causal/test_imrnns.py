import numpy as np
import pytest

from benchmarks.peers import elman_in_torch
from benchmarks.trials import as_signals
from twinwatch import fit_couplings
from twinwatch.hybrid.causal import imrnns_kernel
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.imrnns import INPUT_GAIN, LEAK, RATE, Network
from twinwatch.hybrid.causal.rig import Rig, chain

LINKS = ["B1->B2", "B2->B3", "B3->B4"]


def _learn(network, y, stop, gain=INPUT_GAIN, rate=RATE, leak=LEAK):
    """The weights, and the summed couplings, after the samples before `stop`."""
    state = (network.hidden.copy(), network.output.copy(), np.zeros_like(network.output))
    links = (network.graph.order, network.starts, network.offsets)
    imrnns_kernel.learn(y.T[:stop].copy(), *links, state, gain, rate, leak, 1)
    return state[0], state[1], state[2].sum(axis=1)


def test_matches_autograd_step_by_step():
    network = Network(Graph.build("ABC", order=2, self_lags=True), np.ones(3))
    network.hidden *= 5
    network.output *= 10
    y = np.random.default_rng(1).uniform(-1, 1, (3, 60)).astype(np.float32)
    settings = {"gain": 1.0, "rate": 0.01, "leak": 0.1}
    arrays = (a.astype(float) for a in (y, network.hidden, network.output))
    total = 0
    for stop, (couplings, hidden, output) in enumerate(
        elman_in_torch(next(arrays), network.graph.mask, *arrays, **settings), 3
    ):
        total = total + couplings
        for ours, theirs in zip(
            _learn(network, y, stop, **settings), (hidden, output, total), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=3e-5)
    assert np.abs(hidden - network.hidden).max() > 1e-3


def test_output_update_is_the_papers_complex_step_derivative():
    network = Network(Graph.build("AB"), np.ones(2))
    y = np.array([[0.3, -0.8], [0.5, 0.4]], np.float32)
    _, output, couplings = _learn(network, y, 2, rate=0.1)
    inputs = y[network.cause, 1 - network.lag]

    def loss(k):
        return ((y[:, 1] - (k * inputs).reshape(2, 2).sum(axis=1)) ** 2).sum() / 2

    gradient = [loss(couplings + 1e-20j * unit).imag / 1e-20 for unit in np.eye(4)]
    np.testing.assert_allclose(
        (output - network.output)[:, -1], -0.1 * np.array(gradient), atol=1e-6
    )


@pytest.mark.parametrize("gain", [0.6, 1.5])
def test_recovers_planted_couplings_in_any_units(gain):
    units = np.array([1, 1000, 0.01, 9.81])
    blocks = np.array([Rig(chain(4, gain), tone=0).block(seed) for seed in range(40)])
    fitted = fit_couplings(as_signals(blocks * units[:, None]), graph=LINKS)
    np.testing.assert_allclose(
        fitted.coupling * (units / units[:, None])[..., None], chain(4, gain), atol=0.02
    )


def test_follows_a_step():
    blocks = np.array([Rig(chain(4, 0.3 if n < 10 else 0.8), tone=0).block(n) for n in range(20)])
    path = fit_couplings(as_signals(blocks), graph=LINKS).block_coupling[:, 1, 0, 0]
    np.testing.assert_allclose(path[:10], 0.3, atol=0.05)
    np.testing.assert_allclose(path[12:], 0.8, atol=0.05)


def test_finds_nothing_in_independent_noise():
    blocks = np.random.default_rng(0).normal(size=(20, 4, 8192))
    assert abs(fit_couplings(as_signals(blocks)).coupling).max() < 0.01


def test_does_not_cheat_however_long_it_runs():
    blocks = [Rig(samples=20480).block(seed) for seed in range(8)]
    network = Network(Graph.build(Rig().channels), blocks[0].std(axis=1))
    path = [network.learn(blocks[n % 8], np.array([[0, 20480]])) for n in range(2000)]
    exact = fit_couplings(as_signals(np.array(blocks)), imrnns=False).coupling_exact
    np.testing.assert_allclose(np.mean(path[-8:], axis=0), exact, atol=0.005)
    # 40 million samples on, it explains a sample no better than constant couplings do.
    y = (blocks[0][:, :3000] / network.scale[:, None]).astype(np.float32)
    steps = elman_in_torch(
        y, network.graph.mask, network.hidden, network.output, gain=INPUT_GAIN, rate=RATE, leak=LEAK
    )
    couplings = np.array([step[0] for step in steps])
    inputs = np.array(
        [
            y[cause, 1 - lag : 3000 - lag]
            for cause, lag in zip(network.cause, network.lag, strict=True)
        ]
    )
    varying, constant = (
        y[:, 1:] - (k * inputs).reshape(4, 6, -1).sum(axis=1)
        for k in (couplings.T, couplings.mean(axis=0)[:, None])
    )
    assert varying.var() > 0.99 * constant.var()


def test_an_impulse_does_not_blow_it_up():
    blocks = np.array([Rig().block(seed) for seed in range(12)])
    blocks[5, :, 1000] = 500
    assert abs(fit_couplings(as_signals(blocks)).block_coupling).max() < 2
