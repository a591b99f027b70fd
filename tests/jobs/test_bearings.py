"""Whole runs on a simulated rig, whose faults are planted."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.trials import root_cause, run_blocks
from tests.support import RIG, analyse, failing, run, when, write_blocks, write_site
from twinwatch.hybrid.causal.rig import Rig
from twinwatch.hybrid.detection.diagnosis import DEFECTS, Geometry
from twinwatch.jobs.bearings import measuring, passes, scoring
from twinwatch.jobs.bearings.cause import find_cause

GEOMETRY = (
    "shaft_rpm = 1800\ngeometry = { rollers = 9, roller_diameter = 7.9, pitch_diameter = 38.5 }\n"
)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return analyse(tmp_path_factory.mktemp("plain"), failing())


def first_alarm(found):
    return int(found.alarm.any("channel").argmax("time")) if found.alarm.any() else None


def test_a_fault_is_found_and_answer_from_its_neighbours(plain):
    status, found = plain
    assert first_alarm(found) == 47 and status.source == ["B2"]
    assert (
        "in alarm since 2024-03-02 23:00" in status.sentence and "B1 only echoes" in status.sentence
    )
    assert "Baseline: 2024-03-01 00:00 to 2024-03-01 23:00, 24 blocks." in status.notes
    assert found.learning.values.tolist() == [True] * 24 + [False] * 36
    np.testing.assert_allclose(found.rms, failing().std(axis=2), rtol=1e-5)
    assert "association" in found.counterfactual_rms.long_name
    assert all(variable.attrs["long_name"] for variable in found.variables.values())


def test_a_what_if_agrees_with_the_samples_that_it_stands_for(plain):
    """Without B1, B2 lacks what the day's couplings say B1 gave it."""
    found, blocks = plain[1], failing()[:24]
    now, before = found.coupling_exact.sel(effect="B2", cause="B1")[0].values
    without = blocks[:, 1, 1:] - now * blocks[:, 0, 1:] - before * blocks[:, 0, :-1]
    answer = found.counterfactual_rms.sel(scenario="without_B1", channel="B2")[:24]
    np.testing.assert_allclose(answer, without.std(axis=1), rtol=0.01)
    assert (answer < 0.95 * blocks[:, 1].std(axis=1)).all()


def test_order_and_units_of_channels_change_no_alarm(plain, tmp_path):
    blocks = failing()[:, [2, 0, 3, 1]] * np.array([9.81, 1e3, 1e-3, 1])[:, None] + [
        [0],
        [50],
        [0],
        [0],
    ]
    found = analyse(tmp_path, blocks, names=["B3", "B1", "B4", "B2"])[1].sel(
        channel=plain[1].channel
    )
    np.testing.assert_array_equal(found.alarm, plain[1].alarm)
    np.testing.assert_allclose(found.score, plain[1].score, atol=0.01)


def test_any_chunking_gives_the_same_results(plain, tmp_path, monkeypatch):
    import xarray as xr

    monkeypatch.setattr(passes, "_MOST_ROWS", 7)
    monkeypatch.setattr(scoring, "_STRETCH_VALUES", 4 * 5)
    monkeypatch.setattr(measuring, "_BULKY_CHUNK", (2**16, 3))
    monkeypatch.setattr(measuring, "_TASK_SAMPLES", 1)
    monkeypatch.setattr("twinwatch.jobs.ingest.intake._TASK_FILES", 7)
    xr.testing.assert_allclose(analyse(tmp_path, failing())[1], plain[1], atol=1e-6)


@pytest.mark.parametrize(("count", "health"), [(10, "learning"), (40, "healthy"), (48, "alarm")])
def test_a_nights_answer_is_that_of_a_later_rerun(plain, tmp_path, count, health):
    status, found = analyse(tmp_path, failing(count))
    assert status.health == health
    np.testing.assert_array_equal(found.alarm, plain[1].alarm[:count])
    np.testing.assert_array_equal(found.score[24:], plain[1].score[24:count])


def test_stops_neither_raise_nor_clear_an_alarm(tmp_path):
    blocks, still = failing(), [0, 1, 2, 30, 31, 32, 33, 52, 58, 59]
    blocks[still] = np.random.default_rng(0).normal(0, 0.001, blocks[still].shape)
    status, found = analyse(tmp_path, blocks)
    assert np.flatnonzero(~found.running).tolist() == still and first_alarm(found) == 47
    assert found.alarm.sel(channel="B2")[47:].all() and (status.health, status.running) == (
        "alarm",
        False,
    )


def test_a_long_standstill_at_the_start_is_no_baseline(tmp_path):
    blocks = failing(70, 99)
    blocks[:30] = np.random.default_rng(0).normal(0, 0.001, blocks[:30].shape)
    status, found = analyse(tmp_path, blocks)
    assert status.health == "healthy" and not found.alarm.any()
    assert "Baseline: 2024-03-02 06:00 to 2024-03-03 05:00, 24 blocks." in status.notes
    assert any("standing still until 2024-03-02 06:00" in note for note in status.notes)


@pytest.mark.parametrize("fault", ["flat", "hiss", "duplicate", "missing"])
def test_a_bad_sensor_is_named_and_the_others_are_still_watched(tmp_path, fault):
    blocks = failing(80, 70, replace(RIG, faulty=0, coupling=2 * RIG.coupling))
    late = blocks[40:]
    late[:, 2] = {
        "flat": 0.5,
        "hiss": np.random.default_rng(0).normal(0, 1e-3, late[:, 2].shape),
        "duplicate": -2 * late[:, 3],
        "missing": np.nan,
    }[fault]
    status, found = analyse(tmp_path, blocks)
    assert set(found.sensor[40:, 2].values) == {"dead" if fault in ("flat", "hiss") else fault}
    assert "since 2024-03-02 16:00" in status.sensors["B3"] and first_alarm(found) == 72
    assert not found.alarm[:, 2].any() and status.source == ["B1"]
    unfitted = ~found.fitted.rename(channel="effect") | ~found.fitted.rename(channel="cause")
    assert (found.coupling.isnull() == unfitted).all() and (
        found.score.isnull() == (found.sensor != "ok")
    ).all()


def test_short_dropouts_and_clipping_are_counted_and_raise_nothing(tmp_path):
    blocks = failing(50, 99) + 2
    blocks[30:40, 1, 500:530] = np.nan
    blocks[30, 1, 500:502] = np.inf, 9.9e37
    blocks[44, 0] = blocks[44, 0].clip(1.88, 2.12)
    status, found = analyse(tmp_path, blocks)
    assert (
        status.health == "healthy" and found.missing.sum() == 300 and np.isfinite(found.score).all()
    )
    assert found.clipped.sum() == np.isin(blocks[44, 0], (1.88, 2.12)).sum()
    assert "Dropouts in 10 blocks." in status.notes


def test_a_named_baseline_and_a_step_inside_it(tmp_path):
    period = f"{{ start = {when(30).isoformat()}, end = {when(55).isoformat()} }}"
    status, found = analyse(tmp_path, failing(), baseline=period)
    assert (
        np.flatnonzero(found.in_baseline).tolist() == list(range(30, 55))
        and not found.alarm[:55].any()
    )
    assert any("a step of +" in note and "B2" in note for note in status.notes)


def test_a_repair_closes_the_alarm_and_leaves_earlier_results(plain, tmp_path):
    blocks = np.concatenate([failing(), 1.5 * failing(30, 99)])
    event = f'events = [{{ time = {when(60).isoformat()}, note = "new bearing" }}]'
    status, found = analyse(tmp_path, blocks, event)
    assert status.health == "healthy" and not found.alarm[60:].any() and found.learning[60:84].all()
    for name in ("alarm", "score", "blame"):
        np.testing.assert_array_equal(found[name][:60], plain[1][name])
    assert analyse(tmp_path / "before the next block", failing(), event)[0].health == "learning"


@pytest.mark.parametrize("declared", ["no", "by period", "by block"])
def test_a_step_in_speed_is_no_fault_and_a_later_fault_is_found(tmp_path, declared):
    speeds = np.where(np.arange(90) < 40, 1800, 2160)
    blocks = np.array(
        [
            Rig().block(n, shaft_rpm=rpm, severity=1.5 * (n >= 75)) * (rpm / 1800) ** 2
            for n, rpm in enumerate(speeds)
        ]
    )
    extra, names = GEOMETRY, None
    if declared == "by period":
        extra += f"conditions = [{{ start = {when(40).isoformat()}, speed = 2160 }}]"
    elif declared == "by block":
        blocks, names = np.insert(blocks, 4, speeds[:, None], axis=1), [*RIG.channels, "RPM"]
    status, found = analyse(tmp_path, blocks, extra, names=names)
    assert found.judged[24:].all() and (found.regime == 0).all()
    np.testing.assert_allclose(found.speed, speeds, rtol=0.01)
    assert first_alarm(found) == 77 and (status.source, status.defect) == (["B2"], "outer race")
    assert any("speed changed by +20% at 2024-03-02 16:00" in note for note in status.notes) == (
        declared == "no"
    )


def test_a_load_far_outside_the_baseline_is_not_judged_until_it_returns(tmp_path):
    blocks = failing(80, 99)
    blocks[30:60] *= 2
    periods = ", ".join(
        f"{{ start = {when(n).isoformat()}, load = {load} }}"
        for n, load in ((0, 10), (30, 20), (60, 10))
    )
    status, found = analyse(tmp_path, blocks, f"conditions = [{periods}]")
    assert status.health == "healthy" and not found.alarm.any()
    assert (
        found.judged.all("channel")[24:].values.tolist() == [True] * 6 + [False] * 30 + [True] * 20
    )
    status = analyse(tmp_path / "then", blocks[:50], f"conditions = [{periods}]")[0]
    assert status.health == "unknown" and status.since == f"{when(30).isoformat()}+00:00"
    assert "a load of 20, far outside its baseline (a load of 10)" in status.sentence


@pytest.mark.parametrize("defect", [*DEFECTS, "cannot tell"])
def test_each_defect_is_named(defect):
    blocks = failing(60, 40, Rig(defect=defect)) if defect in DEFECTS else failing(60, 99, Rig())
    if defect not in DEFECTS:
        blocks[40:, 3] += np.random.default_rng(0).normal(0, 0.1, blocks[40:, 3].shape)
    status, found = run_blocks(blocks, f"baseline = 24\n{GEOMETRY}")
    assert (status.health, status.defect) == ("alarm", defect) and (
        found.diagnosis[:40] == "cannot tell"
    ).all()


@pytest.mark.parametrize(
    ("geometry", "published"),
    [
        # SKF 6205, as Case Western Reserve University's bearing data centre lists it
        (Geometry(9, 0.3126, 1.537), (3.5848, 5.4152, 4.7135, 0.39828)),
        # SKF 6203, from the same
        (Geometry(8, 0.2656, 1.122), (3.0530, 4.9469, 3.9874, 0.3817)),
    ],
)
def test_defects_strike_as_often_as_published(geometry, published):
    assert tuple(geometry.orders().values()) == pytest.approx(published, rel=5e-4)


@pytest.mark.parametrize(
    ("defect", "order"), [("outer race", 3.5848), ("inner race", 5.4152), ("roller", 4.7135)]
)
def test_impacts_at_a_published_order_are_named(defect, order):
    random = np.random.default_rng(0)
    blocks, turns = random.normal(0, 0.05, (60, 1, 8192)), np.arange(8192) / 8192 * 1800 / 60
    ring = np.exp(-np.arange(40) / 6) * np.sin(2.1 * np.arange(40))
    for block in blocks[40:]:
        strikes = np.diff(np.floor(order * turns + random.random()), prepend=0)
        block[0] += 0.6 * np.convolve(strikes, ring)[:8192]
    geometry = "geometry = { rollers = 9, roller_diameter = 0.3126, pitch_diameter = 1.537 }"
    assert run_blocks(blocks, f"baseline = 24\nshaft_rpm = 1800\n{geometry}")[0].defect == defect


@pytest.mark.parametrize("channels", [4, 12])
def test_the_planted_source_is_named(channels):
    for seed in range(3):
        planted, named = root_cause(seed, channels)
        assert named == [planted]


@pytest.mark.parametrize("gaussian", [False, True])
def test_discovery_is_used_or_declined(gaussian):
    blocks = (
        np.random.default_rng(0).normal(size=(30, 4, 2048))
        if gaussian
        else failing(30, 99, replace(RIG, tone=0))
    )
    status, found = run_blocks(blocks, 'baseline = 24\ngraph = "discover"')
    assert any(note.startswith("Discovery declined") for note in status.notes) == gaussian
    np.testing.assert_array_equal(
        found.link, (1 - np.eye(4))[..., None] + [0, 0] if gaussian else RIG.coupling != 0
    )
    assert (found.attrs["shows"] == "causal effects") != gaussian


def test_one_channel_alone_is_watched(tmp_path):
    status, found = analyse(tmp_path, failing()[:, 1:2])
    assert first_alarm(found) == 47 and status.source == ["B1"]


def test_days_begin_on_the_sites_clock(tmp_path):
    found = analyse(tmp_path, failing(25), top='timezone = "Asia/Tokyo"')[1]
    assert found.time[0] == np.datetime64("2024-02-29T15:00")
    assert found.day.values.astype("M8[D]").astype(str).tolist() == ["2024-03-01", "2024-03-02"]


@pytest.mark.parametrize(
    "extra",
    [
        'graph = ["B1->B9"]',
        'scenarios = { a = ["remove B9"] }',
        "limit = { B9 = 1 }",
        'components = { a = ["B9"] }',
    ],
)
def test_an_unknown_channel_in_the_site_file_is_wrong_usage(tmp_path, extra):
    write_blocks(tmp_path / "data", failing(2))
    assert "no channel 'B9'" in run(write_site(tmp_path, extra), status=2).error


@pytest.mark.parametrize(
    ("named", "defect"),
    [
        (["cannot tell"] * 30 + ["inner race"] + ["cannot tell"] * 19, "cannot tell"),
        (["cannot tell"] * 49 + ["inner race"], "cannot tell"),
        (["inner race"] * 20 + ["outer race"] * 20 + ["cannot tell"] * 10, "cannot tell"),
        (["inner race"] * 25 + ["cannot tell"] * 25, "inner race"),
        (["cannot tell"] * 41 + ["inner race"] * 9, "inner race"),
    ],
)
def test_a_defect_is_named_only_while_enough_blocks_support_it(long_alarm, named, defect):
    found = long_alarm.copy(deep=True)
    found.diagnosis.values[-50:, 1] = named
    assert find_cause(found).defect == defect


@pytest.fixture(scope="module")
def long_alarm():
    return run_blocks(failing(80, 30), "baseline = 24")[1]
