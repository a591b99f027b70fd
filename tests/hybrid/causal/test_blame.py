import numpy as np
import pytest

from twinwatch.hybrid.causal import blame, moments
from twinwatch.hybrid.causal.rig import chain, propagate


def _moments(coupling, sizes, seeds):
    weights = moments.taper(np.zeros(8192, bool))
    noises = (
        np.random.default_rng(seed).normal(size=(len(sizes), 8192)) * np.array(sizes)[:, None]
        for seed in seeds
    )
    return np.array(
        [moments.block_moments(propagate(coupling, noise) * weights) for noise in noises]
    )


@pytest.fixture(scope="module")
def baseline():
    return _moments(chain(4, 1.5), [1, 1, 1, 1], range(40)).mean(axis=0)


def test_growth_is_each_channels_own(baseline):
    growth = blame.own_growth(_moments(chain(4, 1.5), [1, 2, 1, 2**0.5], range(40, 80)), baseline)
    np.testing.assert_allclose(growth.mean(axis=0), [0, 3, 0, 1], atol=0.08)
    np.testing.assert_allclose(blame.shares(growth).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("gain", "sizes", "named"),
    [
        (1.5, [1, 1.5, 1, 1], [1]),
        (1.5, [1, 1, 1, 1], []),
        (1.5, [2, 2, 2, 2], []),
        (0.7, [1, 1, 1, 1], []),
        (0, [1, 1, 1, 1], []),
    ],
    ids=["one source", "healthy", "all alike", "weaker path", "broken path"],
)
def test_sources_are_named_only_on_evidence(baseline, gain, sizes, named):
    coupling = chain(4, 1.5)
    coupling[2, 1] *= gain / 1.5
    assert (
        blame.sources(blame.own_growth(_moments(coupling, sizes, range(40, 64)), baseline)) == named
    )
