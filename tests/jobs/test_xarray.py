"""Everyday xarray works on results and signals."""

import shutil

import numpy as np
import pytest
import xarray as xr

import twinwatch
from tests.support import ROOT, analyse, failing


@pytest.fixture(scope="module")
def asset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xarray")
    analyse(folder, failing(), 'components = { left = ["B1", "B2"], right = ["B3", "B4"] }')
    return folder / "archive/rig"


@pytest.fixture
def found(asset):
    return xr.open_dataset(asset, engine="twinwatch")


def test_text_can_be_picked_masked_and_reindexed(found):
    assert found.blame.idxmax("channel")[-1].values.item() == "B2"
    assert found.diagnosis.where(found.alarm.any("channel")).isnull().values[:, 0].sum() == 47
    assert found.sensor.reindex(channel=["B2", "B9"])[0].isnull().values.tolist() == [False, True]
    assert found.blame.groupby("part_of").sum()[-1].idxmax().values.item() == "left"
    table = found[["sensor", "score"]].to_dataframe()
    assert (
        len(table) == 240
        and set(table.sensor) == {"ok"}
        and set(table.part_of) == {"left", "right"}
    )


def test_results_go_to_netcdf_and_are_plain_zarr(found, asset, tmp_path):
    found.to_netcdf(tmp_path / "rig.nc", engine="h5netcdf")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "rig.nc", engine="h5netcdf"), found)
    [store] = asset.glob("runs/*")
    xr.testing.assert_equal(xr.open_zarr(store).score.variable, found.score.variable)


def test_results_of_format_1_do_the_same(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    old = xr.open_dataset(tmp_path / "archive/rig", engine="twinwatch")
    assert old.blame.groupby("part_of").sum()[-1].idxmax().item() == old.part_of.values[1]


@pytest.mark.parametrize("chunks", ["auto", {"time": 16}])
def test_users_can_map_over_the_signals(asset, chunks):
    samples = twinwatch.open_signals(asset, chunks=chunks).samples
    assert samples.chunks[1:] == ((4,), (2048,))
    rms = xr.map_blocks(lambda part: part.std("sample"), samples, template=samples.isel(sample=0))
    np.testing.assert_allclose(rms, failing().std(axis=2), rtol=1e-5)


def test_signals_go_to_netcdf(asset, tmp_path):
    twinwatch.open_signals(asset).to_netcdf(tmp_path / "signals.nc", engine="h5netcdf")
    saved = xr.load_dataset(tmp_path / "signals.nc", engine="h5netcdf")
    np.testing.assert_allclose(twinwatch.measure(saved).rms, failing().std(axis=2), rtol=1e-5)


def test_indicators_are_plain_zarr(asset):
    stored = xr.open_zarr(asset / "cache/indicators.zarr")
    np.testing.assert_allclose(
        stored.peak, abs(failing() - failing().mean(axis=2, keepdims=True)).max(axis=2), rtol=1e-4
    )
    np.testing.assert_allclose(np.einsum("scc->sc", stored.moments[:, 0]), stored.rms**2, rtol=0.05)
