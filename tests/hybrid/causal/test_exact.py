import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR

from benchmarks.trials import as_signals
from twinwatch import fit_couplings
from twinwatch.hybrid.causal import moments
from twinwatch.hybrid.causal.graph import Graph
from twinwatch.hybrid.causal.rig import Rig, chain, propagate


@pytest.mark.parametrize(("channels", "order"), [(2, 1), (3, 5), (4, 32)])
def test_matches_statsmodels(channels, order):
    block = Rig(chain(channels)).block(0) + 3
    names = [f"B{n + 1}" for n in range(channels)]
    links = [f"{a}->{b}@{lag}" for a in names for b in names for lag in range(1, order + 1)]
    ours = fit_couplings(as_signals(block[None]), graph=links, order=order, imrnns=False)
    theirs = VAR((block - block.mean(axis=1, keepdims=True)).T).fit(order, trend="n")
    np.testing.assert_allclose(
        ours.coupling_exact[..., 1:], theirs.coefs.transpose(1, 2, 0), atol=1e-9
    )


def test_lags_cross_no_block_and_no_missing_sample():
    blocks = np.array([Rig(chain(2), samples=300).block(seed) + seed for seed in range(5)])
    blocks[1, 0, 100:110] = blocks[3, 1, [7, 9, 299]] = np.nan
    rows = []
    for block in blocks:
        y = block - block[:, np.isfinite(block).all(axis=0)].mean(axis=1, keepdims=True)
        lagged = np.vstack([y[:, 2:], y[:, 1:-1], y[:, :-2]]).T
        rows.append(lagged[np.isfinite(lagged).all(axis=1)])
    design = np.vstack(rows)
    fitted = fit_couplings(as_signals(blocks), order=2)
    np.testing.assert_allclose(
        fitted.coupling_exact[1, 0], np.linalg.lstsq(design[:, ::2], design[:, 1])[0], atol=1e-10
    )
    assert np.isfinite(fitted.block_coupling).all()


@pytest.mark.parametrize("count", [2, 40])
def test_standard_errors_cover_when_samples_are_dependent(count):
    random, hits = np.random.default_rng(0), []
    for _ in range(300):
        noise = lfilter([1], [1, -0.9], random.normal(size=(count, 2, 16000 // count)))
        noise[:, 1] += 0.5 * noise[:, 0]
        fitted = fit_couplings(as_signals(noise), order=0, imrnns=False).isel(
            effect=1, cause=0, lag=0
        )
        hits.append(abs(fitted.coupling_exact - 0.5) < 2 * fitted.coupling_stderr)
    assert 0.9 < np.mean(hits) < 0.99  # errors for independent samples would cover about half


def test_moments_are_lagged_means_and_spectra_sum_to_them():
    block = np.random.default_rng(0).normal(size=(3, 1000))
    found = moments.block_moments(block)
    direct = [block[:, lag:] @ block[:, : 1000 - lag].T / 1000 for lag in range(moments.LAGS)]
    np.testing.assert_allclose(found, direct, atol=1e-12)
    for smooth in (True, False):
        np.testing.assert_allclose(
            moments.cross_spectra(found, smooth=smooth).sum(axis=0).real, direct[0], atol=1e-12
        )


def test_residual_variance_of_the_true_couplings_is_the_noise():
    noise = np.random.default_rng(0).normal(size=(3, 50_000)) * [[1], [2], [3]]
    products = moments.block_moments(propagate(chain(3), noise))[None]
    np.testing.assert_allclose(
        moments.residual_spectra(products, chain(3), range(3))[0].sum(axis=1),
        noise.var(axis=1),
        rtol=1e-3,
    )


def test_only_a_listed_graph_without_instant_cycles_is_causal():
    assert not Graph.build("AB").causal
    assert not Graph.build("AB", ["A->B", "B->A"]).causal
    assert Graph.build("AB", ["A->B", "B->A@1"]).causal
    with pytest.raises(ValueError, match="nearest is 'B1'"):
        Graph.build(["B1", "C2"], ["b1->C2"])
    with pytest.raises(ValueError, match="past the limit"):
        Graph.build([str(n) for n in range(128)], order=64)


def test_a_constant_channel_is_named():
    blocks = Rig().block(0)[None]
    blocks[:, 2] = 1
    with pytest.raises(ValueError, match="B3 is constant"):
        fit_couplings(as_signals(blocks))
