"""Ways in which a broken machine could be called healthy, or a healthy one broken.

Each is a whole run, under default settings, on a pump that shares no code with the detector.
"""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest

import twinwatch
from benchmarks.lives import first
from benchmarks.pump import GEOMETRY, NAMES, RATED, Pump, varying
from tests.pumps import HOUR, NOW, WEEK, site_file, times_for, verdict, write
from tests.support import cli, run, webhook

PUMP = Pump(samples=2048)


def after(count, onset, value=1.5, before=0.0):
    return np.where(np.arange(count) >= onset, value, before)


def said(status):
    return " ".join(status.lines())


@pytest.mark.parametrize(("start", "gain"), [(160, 25), (60, 10), (0, 25), (3, 10)])
def test_a_burst_does_not_blind_it_to_a_later_defect(tmp_path, start, gain):
    blocks = PUMP.history(340, defect=after(340, 330))
    blocks[start : start + 6] *= gain
    status, found = verdict(tmp_path, blocks)
    assert (status.level, status.source) == ("alarm", ["drive"]) and found.running.all()
    assert not found.alarm[329].any() and found.alarm[332].any()


@pytest.mark.parametrize("onset", [400, 60])
def test_25_times_as_loud_for_good_is_danger(tmp_path, onset):
    status, found = verdict(
        tmp_path, PUMP.history(onset + 300, gain=after(onset + 300, onset, 25, 1))
    )
    assert (status.health, status.level) == ("alarm", "danger") and "act now" in status.sentence
    assert first(found.danger) == onset + 2 and found.danger[onset + 2 :].any("channel").all()
    assert "If the machine only started" in status.sentence


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("defect", [0, 1])
def test_a_step_in_speed_excuses_only_its_own_rise(tmp_path, given, defect):
    rpm = after(190, 170, 1.08 * RATED, RATED)
    blocks = Pump().history(190, rpm=rpm, defect=after(190, 170, defect))
    status, found = verdict(tmp_path, blocks, **({"rpm": rpm} if given else {}))
    assert status.health == ("alarm" if defect else "healthy") and found.judged[170:].all()
    assert ("speed changed by +8%" in status.sentence) == bool(defect)


@pytest.mark.parametrize(
    ("rows", "reading"),
    [(150, 99999), (150, 9.9e37), (0, 99999), (slice(150, None), 0), (slice(None), 0), (slice(150, None), 2 * RATED)],
)  # fmt: skip
def test_a_wrong_tachometer_is_named_and_hides_no_defect(tmp_path, rows, reading):
    rpm = np.full(180, RATED)
    rpm[rows] = reading
    status, found = verdict(tmp_path, Pump().history(180, defect=after(180, 170)), rpm=rpm)
    assert first(found.alarm) == 172 and found.running.all() and "tachometer" in said(status)
    assert ("tachometer" in status.sensors) == isinstance(rows, slice)


def test_a_fault_that_grows_at_ever_other_speeds_and_loads(tmp_path):
    rpm, load = varying(500, 0)
    blocks = PUMP.history(
        500, rpm=rpm, load=load, defect=np.clip(np.arange(500) - 350, 0, None) / 40
    )
    status, found = verdict(tmp_path, blocks, GEOMETRY, rpm=rpm, load=load)
    assert (status.source, status.defect) == (["drive"], "outer race") and found.judged[144:].all()
    without = verdict(tmp_path / "without", blocks)[1]
    assert 350 < first(found.alarm) < 385 and first(found.alarm) <= first(without.alarm)


@pytest.mark.parametrize(("gain", "health"), [(1, "unknown"), (10, "alarm")])
def test_far_outside_its_speeds_only_an_unexplained_rise_is_judged(tmp_path, gain, health):
    rpm = after(170, 160, 1700, 1000)
    status, found = verdict(
        tmp_path, PUMP.history(170, rpm=rpm, gain=after(170, 160, gain, 1)), rpm=rpm
    )
    assert status.health == health and found.outside[160:].all()
    assert ("1700 rpm, far outside its baseline (1000 rpm)" in status.sentence) == (gain == 1)


@pytest.mark.parametrize("onset", [0, 50])
def test_weekly_readings_whose_rms_grows_ninefold(tmp_path, onset):
    gain = 9 ** (np.clip(np.arange(104) - onset, 0, None) / (103 - onset))
    times = times_for(104, WEEK, NOW - timedelta(days=6))
    status, found = verdict(tmp_path, PUMP.history(104, gain=gain), times=times)
    assert (status.level, status.fresh) == ("danger", True) and not status.sensors
    assert 1 < gain[first(found.alarm)] < 3


def test_a_monthly_route_is_judged_early_and_says_that_this_is_provisional(tmp_path):
    blocks, times = (
        PUMP.history(10, defect=after(10, 7, 4), mounting=0.5),
        times_for(10, 30 * 24 * HOUR),
    )
    status = verdict(tmp_path, blocks[:7], "stale_hours = 1e4", times)[0]
    assert (status.health, status.provisional) == (
        "healthy",
        True,
    ) and "provisional" in status.sentence
    assert verdict(tmp_path, blocks, times=times)[0].health == "alarm"


def test_one_loud_recording_of_four_seconds_is_no_alarm(tmp_path):
    blocks = Pump(samples=4 * 8192).history(30, gain=np.where(np.arange(30) == 25, 6, 1))
    status, found = verdict(tmp_path, blocks, "block_samples = 8192", times_for(30, WEEK))
    assert (found.score[100:104] > found.threshold).all() and not found.alarm.any()
    assert status.health == "healthy"


@pytest.mark.parametrize("unit", [" [g]", ""])
def test_unbalance_that_grows_at_720_rpm(tmp_path, unit):
    velocity = np.interp(np.arange(300), [150, 299], [2.3, 11.7])
    status, found = verdict(tmp_path, Pump().history(300, rpm=720, unbalance=velocity), unit=unit)
    assert status.source == ["motor"] and "the shaft's low orders" in status.sentence
    assert 2.3 < velocity[first(found.alarm)] < 9


@pytest.mark.parametrize(
    ("velocity", "extra", "level"),
    [
        (14, "", "danger"),
        (9, "", None),
        (14, 'machine_class = "none"', None),
        (3.7, 'machine_class = "medium rigid"', "alarm"),
        (5.5, 'machine_class = "medium rigid"', "danger"),
        (5.5, 'machine_class = "large flexible"', None),
    ],
)
def test_iso_zones_need_no_baseline(tmp_path, velocity, extra, level):
    blocks = 9.80665 * Pump().history(5, unbalance=velocity)
    status, found = verdict(tmp_path, blocks, f'unit = "m/s²"\n{extra}', unit="")
    assert status.level == level and first(found.alarm) == (2 if level else None)
    assert ("ISO 20816-3" in status.sentence) == bool(level)


@pytest.mark.parametrize("onset", [0, 160])
def test_a_limit_needs_no_baseline_and_says_when_it_was_passed(tmp_path, onset):
    blocks = PUMP.history(200, gain=after(200, onset, 2, 1))
    limit = 0.7 * blocks[-30:, 1].std()
    status, found = verdict(tmp_path, blocks, f"limit = {{ drive = {limit} }}")
    assert status.level == "danger" and first(found.danger) == onset + 2
    assert found.forecast[1] == found.time[onset]
    assert f"since {times_for(200)[onset]:%Y-%m-%d %H:%M}." in status.sentence


@pytest.mark.parametrize("onset", [4, 160])
@pytest.mark.parametrize("fault", ["dead", "repeated"])
def test_with_every_sensor_out_it_is_unknown(tmp_path, fault, onset):
    blocks = PUMP.history(onset + 10)
    blocks[onset:] = 0 if fault == "dead" else blocks[onset - 1]
    status, found = verdict(tmp_path, blocks)
    assert status.health == "unknown" and list(status.sensors) == list(NAMES)
    assert (
        status.since == f"{times_for(10)[0].isoformat()}+00:00" and not found.judged[onset:].any()
    )
    assert f"sensors motor, drive and impeller are {fault}" in status.sentence
    assert cli("status", tmp_path, "--check")[0] == 1


@pytest.mark.parametrize(("year", "later"), [(2000, True), (2000, False), (2019, True)])
def test_a_clock_that_is_reset_withdraws_no_alarm(tmp_path, year, later):
    blocks = PUMP.history(330, defect=after(330, 160))
    write(tmp_path, blocks[:170])
    if later:
        run(site_file(tmp_path))
    times = [datetime(year, 3, 5) + n * HOUR for n in range(160)]
    status, found = verdict(tmp_path, blocks[170:], times=times)
    assert (
        first(found.alarm) == 162
        and status.health == "alarm"
        and "160 files" in status.sensors["clock"]
    )
    assert not any(
        alarm["end"] for alarm in json.loads((tmp_path / "archive/rig/alarms.json").read_text())
    )


def test_a_healthy_machine_whose_clock_is_reset_is_unknown(tmp_path):
    blocks = PUMP.history(22)
    assert verdict(tmp_path, blocks[:20])[0].health == "healthy"
    status = verdict(tmp_path, blocks[20:], times=times_for(2, end=datetime(2000, 1, 2)))[0]
    assert status.health == "unknown" and "clock" in status.sentence


def test_a_file_from_the_future_is_refused_and_freshens_nothing(tmp_path):
    write(tmp_path, PUMP.history(21), [*times_for(20, end=NOW - 3 * WEEK), NOW + 520 * WEEK])
    status = run(site_file(tmp_path), status=3)
    assert ["in the future" in cause for cause in status.refused.values()] == [True]
    assert (status.health, status.fresh, status.count) == ("unknown", False, 20)


@pytest.mark.parametrize("channel", [0, 1, 2])
@pytest.mark.parametrize("gain", [0.2, 0.5])
def test_a_weak_sensor_raises_no_alarm_on_its_neighbours(tmp_path, channel, gain):
    blocks = PUMP.history(190)
    blocks[160:, channel] *= gain
    status, found = verdict(tmp_path, blocks)
    assert not found.alarm.any() and list(status.sensors) == [NAMES[channel]] * (gain == 0.2)


@pytest.mark.parametrize("factor", [9.81, 1 / 9.81, 1000])
def test_a_step_to_another_unit_is_a_sensor_warning_that_hides_no_defect(tmp_path, factor):
    blocks = PUMP.history(200, defect=after(200, 190))
    blocks[160:] *= factor
    times = times_for(200)
    status, found = verdict(tmp_path, blocks[:190], times=times, unit="")
    assert status.health == "unknown" and not found.alarm.any()
    assert ["another unit" in text for text in status.sensors.values()] == [True] * 3
    status, found = verdict(tmp_path, blocks, times=times, unit="")
    assert first(found.alarm) == 192 and status.level == "alarm"


@pytest.mark.parametrize(
    ("trouble", "exit_status", "cause"),
    [
        ("silence", 0, "no data has come"),
        ("gone", 1, "run failed"),
        ("refused", 3, "24 newer files"),
    ],
)
def test_without_the_latest_data_it_is_unknown(tmp_path, trouble, exit_status, cause):
    end = NOW - (20 if trouble == "silence" else 1) * 24 * HOUR
    with webhook() as (url, heard):
        write(tmp_path, PUMP.history(30), times_for(30, end=end))
        site = site_file(tmp_path, top=f'webhook = "{url}"')
        if trouble != "silence":
            assert run(site).health == "healthy" and cli("status", site, "--check")[0] == 0
        if trouble == "gone":
            (tmp_path / "data").rename(tmp_path / "elsewhere")
        for time in times_for(24) if trouble == "refused" else ():
            (tmp_path / "data" / f"{time:%Y-%m-%dT%H-%M-%S}.csv").write_text("error 17")
        run(site, status=exit_status)
        run(site, status=exit_status)
    [status] = twinwatch.status(site)
    assert (status.health, status.since) == ("unknown", f"{end.isoformat()}+00:00")
    assert cause in status.sentence and cli("status", site, "--check")[0] == 1
    assert [cause in each["text"] for each in heard if each["event"] == "unknown"] == [True]


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("standing", [0, 5, 60])
def test_standing_still_is_no_problem(tmp_path, given, standing):
    rpm = after(120, standing, RATED) * (np.arange(120) < 100)
    status, found = verdict(tmp_path, PUMP.history(120, rpm=rpm), **({"rpm": rpm} if given else {}))
    stop, judged = (f"{time:%Y-%m-%d %H:%M}" for time in times_for(21)[1::-1])
    assert (status.health, status.running, status.needs_attention) == ("healthy", False, False)
    assert (
        f"Standing still since {stop}. It was healthy when last judged, at {judged}."
        in status.sentence
    )
    assert not found.alarm.any()


def test_months_in_alarm_can_still_get_worse_and_the_webhook_hears(tmp_path):
    defect = np.select([np.arange(270) >= 260, np.arange(270) >= 60], [12, 1.5])
    blocks, times = PUMP.history(270, defect=defect), times_for(270, 24 * HOUR)
    with webhook() as (url, heard):
        site = site_file(tmp_path, "stale_hours = 1e4", f'webhook = "{url}"')
        write(tmp_path, blocks[:260], times)
        status = run(site)
        assert status.level == "alarm" and status.sentence.endswith("Plan work.")
        assert {each["event"] for each in heard} == {"alarm"}
        write(tmp_path, blocks[260:], times[260:])
        status = run(site)
        run(site)
    assert status.level == "danger" and "Now in danger." in status.changes
    assert ["act now" in each["text"] for each in heard if each["event"] == "danger"] == [True]
    assert ">danger<" in (tmp_path / "archive/report.html").read_text()


def test_a_fault_that_grows_fast_has_a_source(tmp_path):
    defect = np.where(np.arange(162) >= 150, 2.0 ** (np.arange(162) - 150), 0)
    status = verdict(
        tmp_path, PUMP.history(162, defect=defect), f"shaft_rpm = {RATED}\n{GEOMETRY}"
    )[0]
    assert (status.source, status.defect) == (["drive"], "outer race")


def test_night_by_night_equals_one_run(tmp_path):
    rpm, load = varying(260, 1)
    rpm[100:110] = 0
    blocks, times = PUMP.history(260, rpm=rpm, load=load, defect=after(260, 230, 6)), times_for(260)
    whole = verdict(tmp_path / "whole", blocks, rpm=rpm, load=load)[1]
    done = 0
    for count in (9, 19, 105, 160, 232, 233, 260):
        new = slice(done, count)
        found = verdict(tmp_path, blocks[new], times=times[new], rpm=rpm[new], load=load[new])[1]
        for name in ("score", "judged", "alarm", "danger", "running"):
            np.testing.assert_array_equal(found[name], whole[name][:count])
        done = count
    assert first(whole.alarm) == 232 and found.attrs["summary"] == whole.attrs["summary"]


@pytest.mark.parametrize("defect", [0, 3])
def test_a_standby_pump_with_no_tachometer_is_judged_on_its_short_runs(tmp_path, defect):
    rpm = RATED * (np.arange(290) % 12 < 2)
    status, found = verdict(tmp_path, PUMP.history(290, rpm=rpm, defect=after(290, 250, defect)))
    assert status.health == ("alarm" if defect else "healthy")
    assert found.running[24:].values.tolist() == (rpm[24:] > 0).tolist()


def test_a_machine_that_keeps_its_velocity_is_not_standing_still(tmp_path):
    mesh = np.sin(2 * np.pi * 0.28 * np.arange(PUMP.samples)) * (np.arange(60) < 40)[:, None, None]
    blocks = PUMP.history(60, unbalance=after(60, 50, 15)) + 3 * mesh
    assert verdict(tmp_path, blocks)[0].level == "danger"


@pytest.mark.parametrize(("count", "health"), [(160, "healthy"), (200, "alarm")])
def test_a_fault_in_every_third_recording_is_mentioned_and_then_alarms(tmp_path, count, health):
    shakes = after(count, 150, 20) * (np.arange(count) % 3 == 1)
    status = verdict(tmp_path, PUMP.history(count, unbalance=shakes))[0]
    assert status.health == health
    assert health == "alarm" or "3 of the last 12 recordings are odd" in status.sentence


def test_an_event_during_a_long_stop_does_not_learn_the_standstill(tmp_path):
    rpm = RATED * ((np.arange(230) < 50) | (np.arange(230) >= 210))
    event = f"events = [{{ time = {times_for(230)[52].isoformat()} }}]"
    status, found = verdict(tmp_path, PUMP.history(230, rpm=rpm), event)
    assert status.health == "healthy" and found.running.values.tolist() == (rpm > 0).tolist()


def test_a_named_period_with_no_data_is_pointed_out(tmp_path):
    status = verdict(
        tmp_path, PUMP.history(12), "baseline = { start = 2020-01-01, end = 2020-02-01 }"
    )[0]
    assert "too few running blocks" in status.notes[0]
