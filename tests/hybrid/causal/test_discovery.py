import numpy as np
import pytest

from benchmarks.trials import as_signals, planted_graph
from twinwatch import discover_graph
from twinwatch.hybrid.causal.discovery import discover
from twinwatch.hybrid.causal.rig import chain, propagate


def test_recovers_planted_graphs_at_least_as_well_as_lingam():
    from lingam import VARLiNGAM

    ours = theirs = 0
    for seed in range(3):
        coupling, blocks = planted_graph(seed, samples=1000)
        found = discover(blocks)
        assert not found.declined and found.stability[coupling != 0].min() > 0.9
        ours += ((found.coupling != 0) != (coupling != 0)).sum()
        peer = VARLiNGAM(lags=1, criterion=None).fit(np.hstack(blocks).T).adjacency_matrices_
        theirs += ((peer.transpose(1, 2, 0) != 0) != (coupling != 0)).sum()
    assert ours <= min(theirs, 1)


def test_units_and_order_of_channels_do_not_matter():
    _, blocks = planted_graph(7)
    order, units = [2, 0, 3, 1], np.array([1e3, 1, 1e-3, 9.81])
    plain, other = discover(blocks), discover(blocks[:, order] * units[:, None])
    np.testing.assert_allclose(
        other.coupling * (units / units[:, None])[..., None],
        plain.coupling[np.ix_(order, order)],
        atol=1e-8,
    )


def test_bic_finds_the_order():
    coupling = np.pad(chain(3), ((0, 0), (0, 0), (0, 2)))
    coupling[0, 2, 3] = 0.3
    noise = np.random.default_rng(0).laplace(size=(20, 3, 2000))
    found = discover_graph(as_signals(np.array([propagate(coupling, each) for each in noise])))
    np.testing.assert_allclose(found.coupling, coupling, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_declines_on_gaussian_noise(seed):
    noise = np.random.default_rng(seed).normal(size=(20, 4, 2000))
    assert "Gaussian" in discover(np.array([propagate(chain(4), each) for each in noise])).declined


def test_declines_under_a_common_cause():
    noise = np.random.default_rng(0).laplace(size=(20, 4, 2000))
    assert "common cause" in discover(noise[:, 1:] + noise[:, :1]).declined
