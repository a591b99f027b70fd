import shutil

import numpy as np
import pytest
import xarray as xr

import twinwatch
from tests.support import CHAIN, POOL, analyse, failing, when
from twinwatch.hybrid.causal.rig import Rig, propagate

RIG = Rig(tone=0)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    analyse(folder, failing(50, 99, RIG), f'{CHAIN}\nscenarios = {{ half = ["scale B1->B2 0.5"] }}')
    return folder


def resimulated(first, second, seed):
    coupling = RIG.coupling.copy()
    coupling[1, 0] *= first
    coupling[2, 1] *= second
    return propagate(coupling, RIG.noise(seed))


def test_a_grid_has_labelled_dimensions_and_matches_resimulation(site, monkeypatch):
    monkeypatch.setattr("twinwatch.jobs.bearings.sweep._TASK_SCENARIOS", 4)
    monkeypatch.setattr("twinwatch.jobs.bearings.sweep._TASK_VALUES", 200)
    found = twinwatch.sweep(site, "scale B1->B2 0:2:5", "scale B2->B3 0,1,3", executor=POOL)
    assert found.counterfactual_rms.dims == ("time", "scale B1->B2", "scale B2->B3", "channel")
    assert not found.counterfactual_rms.variable._in_memory and (found.verdict == "causal").all()
    expected = [resimulated(2, 3, seed).std(axis=1) for seed in range(50)]
    np.testing.assert_allclose(found.counterfactual_rms[:, -1, -1], expected, rtol=0.02)
    nightly = xr.open_dataset(site / "archive/rig", engine="twinwatch").counterfactual_rms.sel(
        scenario="half"
    )
    np.testing.assert_allclose(
        xr.open_zarr(found.attrs["store"]).counterfactual_rms[:, 1, 1], nightly, rtol=1e-6
    )


def test_prescription_has_the_closed_form(site):
    level = 0.05 * np.sqrt(1 + 1.5**2 * (0.6**2 + 0.15**2))
    found = twinwatch.sweep(site, "scale B1->B2 0:3:13", executor=POOL)
    assert twinwatch.prescribe(found, "B2", level).attrs["closest"] == {"scale B1->B2": 1.5}
    assert twinwatch.prescribe(found, "B2", level).under.values.tolist() == [True] * 6 + [False] * 7


def test_spectra_integrate_to_the_rms_and_have_a_distance(site):
    found = twinwatch.sweep(
        site, "scale B1->B2 1,3", spectra=True, reference="2024-03-01", executor=POOL
    )
    np.testing.assert_allclose(
        found.counterfactual_spectrum.integrate("frequency"), found.counterfactual_rms**2, rtol=0.01
    )
    distance = found.spectral_distance.sel(channel="B2").mean("time")
    assert distance[0] < 0.6 and distance[1] > 3


def test_a_sweep_measures_again_what_the_cache_has_lost(site, tmp_path):
    expected = twinwatch.sweep(site, "cut B1->B2", executor=POOL)
    copy = shutil.copytree(site, tmp_path / "site")
    (copy / "archive/rig/cache/indicators.zarr/moments/c.0.0.0.0").unlink()
    xr.testing.assert_equal(twinwatch.sweep(copy, "cut B1->B2", executor=POOL), expected)


def test_waveforms_of_chosen_blocks(site):
    found = twinwatch.replay(
        site,
        "cut B1->B2",
        times=[when(7), "2024-03-02 06:10"],
        reference="2024-03-01",
        executor=POOL,
    )
    np.testing.assert_allclose(
        found.waveform, [resimulated(0, 1, seed) for seed in (7, 30)], atol=0.008
    )
    assert found.counterfactual_tfd.dims == ("time", "channel", "slice", "frequency")
    assert found.spectral_distance.shape == (2, 4)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("cut B1->b2", "nearest is"),
        ("couplings 2020-01-01", "run from 2024-03-01"),
        ("set B1->B2@5 1", "must be 0 to 1"),
    ],
)
def test_a_wrong_question_is_wrong_usage(site, step, message):
    with pytest.raises(twinwatch.UsageError, match=message):
        twinwatch.sweep(site, step, executor=POOL)


@pytest.mark.xdist_group("demo")
def test_baseline_gives_the_demos_bearing_its_baselines_spectrum(demo, tmp_path):
    site = shutil.copytree(demo, tmp_path / "demo")
    restored, measured = (
        twinwatch.sweep(site, *steps, spectra=True, executor=POOL).counterfactual_spectrum.sel(
            channel="B2"
        )
        for steps in (["baseline B2"], [])
    )
    healthy = measured[:144].mean("time")
    assert (measured[-72:].mean("time") / healthy).max() > 8
    np.testing.assert_allclose(restored[-72:].mean("time"), healthy, rtol=0.1)
