"""Verdicts on real machines, under one set of defaults."""

import numpy as np
import pytest

import twinwatch
from benchmarks import lives
from benchmarks.lives import first
from tests.support import results, run
from twinwatch.jobs.bearings.cause import find_cause


@pytest.mark.parametrize("name", [name for name in lives.LIVES if name != "Test 2"])
def test_a_femto_life(data, tmp_path, name):
    (tmp_path / "site.toml").write_text(f"[assets.rig]\n{lives.asset(data, name)}")
    status, found = run(tmp_path), results(tmp_path / "site.toml")
    assert not lives.misses(name, found) and (found.speed_ratio == 1).all() and found.running.all()
    assert (status.level, status.source) == ("danger", ["bearing"])


@pytest.mark.xdist_group("real")
def test_test_2(test2):
    _, status, found = test2
    assert not lives.misses("Test 2", found) and "then B4, B2 and B3." in status.sentence


@pytest.mark.xdist_group("real")
def test_test_2_names_its_source_wherever_it_is_cut_off(test2):
    causes = [find_cause(test2[2].isel(time=slice(stop + 1))) for stop in range(560, 984)]
    assert {(*cause.source, cause.defect) for cause in causes} == {("B1", "outer race")}


@pytest.mark.xdist_group("real")
def test_test_2_cut_off_is_the_start_of_the_whole(data, test2, tmp_path):
    (tmp_path / "2nd_test").mkdir()
    for file in (data / "ims/2nd_test").iterdir():
        if file.name < "2004.02.16.13.53":
            (tmp_path / "2nd_test" / file.name).symlink_to(file)
    site = twinwatch.init(tmp_path / "2nd_test", tmp_path / "site.toml").path
    assert "The trouble starts in B1: outer race defect." in run(site).sentence
    found = results(site, "2nd_test")
    for name in ("score", "judged", "alarm", "danger", "growth", "diagnosis"):
        np.testing.assert_array_equal(found[name], test2[2][name][: found.sizes["time"]])


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_speed_between_those_learnt(data, seed, given):
    found = lives.speeds(data, seed, given)
    assert first(found.alarm) == 242 and (found.judged[180:].all() or not given)


def test_unbalance_on_a_weekly_route(data):
    found = lives.rotor(data)
    assert first(found.alarm) == 22 and found.leading[22] == "shaft"


def test_test_2_as_a_weekly_route(data):
    found, onset = lives.ims_weekly(data)
    assert onset <= first(found.alarm) < onset + 5
