import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import twinwatch
from tests.support import results, run, same, when
from twinwatch.hybrid.actuator.simulator import Duty, simulate

MOTOR = "motor = { pole_pairs = 3, back_emf = 0.36, inertia = 2e-3 }\nfolds = 2\n"


def record(folder, kind, numbers, severity=0.0, change=lambda frame: frame):
    (folder / "runs" / kind).mkdir(parents=True, exist_ok=True)
    for n in numbers:
        signals = simulate(
            f"run {n}", duty=Duty(10 + n % 3), fault="dry_friction", severity=severity
        )
        frame = pd.DataFrame(signals).iloc[:, :4]
        change(frame).to_csv(
            folder / "runs" / kind / f"{when(n):%Y-%m-%d_%H%M}.csv",
            index=False,
            float_format="%.6f",
        )


def write_site(folder, extra=""):
    (folder / "site.toml").write_text(
        f'[assets.arm]\nkind = "actuator"\nsource = "runs"\nrate = 100\nstale_hours = 1e6\n{MOTOR}{extra}'
    )
    return folder / "site.toml"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    record(folder, "healthy", range(20))
    record(folder, "new", [20, 21])
    assert run(write_site(folder)).health == "healthy"
    return folder


def test_the_threshold_from_held_out_runs_holds_for_new_ones(tmp_path):
    from scipy.stats import ks_2samp

    batches = '[{ runs = 100 }, { runs = 20, fault = "dry_friction", severity = 0.3 }]'
    simulation = f"simulation = {{ healthy = 59, seconds = 10, tests = {batches} }}"
    (tmp_path / "site.toml").write_text(f'[assets.arm]\nkind = "actuator"\nfolds = 2\n{simulation}')
    run(tmp_path)
    found = results(tmp_path / "site.toml", "arm").isel(method=0)
    learnt, new, faulty = (found.isel(run=slice(*span)) for span in ((59,), (59, 159), (159, None)))
    assert ks_2samp(learnt.run_score, new.run_score, nan_policy="omit").pvalue > 0.01
    assert new.alarm.mean() <= 0.12 and faulty.alarm.mean() >= 0.9


@pytest.mark.xdist_group("trained")
def test_two_threads_train_as_one_does(trained, tmp_path):
    site = shutil.copytree(trained, tmp_path / "site")
    with ThreadPoolExecutor(1) as alone:
        twinwatch.run(site, executor=alone, full=True)
    same(*(results(folder / "site.toml", "arm") for folder in (site, trained)))


def test_an_actuators_life(tmp_path):
    site = write_site(tmp_path)
    record(tmp_path, "healthy", range(5))
    assert run(site).sentence == "Learning, 5 of 19 healthy runs."

    record(tmp_path, "healthy", range(5, 20))
    record(tmp_path, "new", [20], 0.4)
    record(
        tmp_path,
        "new",
        [21],
        change=lambda frame: frame.assign(position=0.0, i_a=0.1, i_b=-0.05, i_c=-0.05),
    )
    record(tmp_path, "new", [22], change=lambda frame: frame[:50])
    assert run(site).health == "healthy"
    found = results(site, "arm")
    assert (
        found.verdict[20:].values.tolist() == ["odd", "cannot tell", "cannot tell"]
        and "auc" not in found
    )
    weights = {
        path: path.stat().st_mtime_ns for path in (tmp_path / "archive/arm/cache").glob("train-*")
    }
    assert len(weights) == 2 and all(
        np.load(path, allow_pickle=False)["balance"].size for path in weights
    )

    record(tmp_path, "new", range(23, 28), 0.4)
    status = run(site)
    assert (status.health, status.defect) == ("alarm", "friction")
    assert weights == {path: path.stat().st_mtime_ns for path in weights}
    before = results(site, "arm")
    np.testing.assert_allclose(before.friction_change[23:], 0.4, atol=0.1)

    record(tmp_path, "new", range(30, 33), 0.4)
    write_site(tmp_path, f"events = [{{ time = {when(29).isoformat()} }}]")
    status = run(site)
    assert status.sentence == "Learning, 3 of 19 healthy runs." and status.episodes[0]["end"]
    for name in ("score", "alarm", "asset_alarm"):
        np.testing.assert_array_equal(results(site, "arm")[name].isel(run=slice(28)), before[name])


def jammed(frame):
    return frame.assign(position=1.0, i_a=12.0, i_b=-6.0, i_c=-6.0)


@pytest.mark.parametrize(
    ("count", "severity", "change", "badge", "words"),
    [
        (1, 0, lambda frame: frame.assign(position=1.0), "alarm", "jammed or its encoder is dead"),
        (1, 0, lambda frame: frame.assign(position=frame.position.mask(frame.index > 300).ffill()), "alarm", "position froze"),
        (3, 0, jammed, "danger", "3 of the last 5 runs are stalled"),
        (4, 1.0, lambda frame: frame, "danger", "act now"),
        (5, 0.3, lambda frame: frame, "alarm", "Plan work"),
        (1, 0, lambda frame: frame.assign(i_b=0.0), "unknown", "since 2024-03-01 22:00: sensor i_b is dead"),
        (1, 0, lambda frame: frame.assign(**frame.filter(like="i_") / 1000), "unknown", "sensor current is dead"),
        (3, 0, lambda frame: frame[:50], "unknown", "shorter than a window"),
        (2, 0, lambda frame: jammed(frame) / 100, "healthy", "Standing still since 2024-03-01 22:00"),
    ],
    ids=["dead encoder", "frozen midway", "jammed", "double friction", "more friction", "dead sensor", "no current", "cut off", "at rest"],
)  # fmt: skip
@pytest.mark.xdist_group("trained")
def test_what_the_latest_runs_come_to(trained, tmp_path, count, severity, change, badge, words):
    folder = shutil.copytree(trained, tmp_path / "site")
    record(folder, "new", range(22, 22 + count), severity, change)
    status = run(folder)
    assert status.badge == badge and words in status.sentence
    assert status.needs_attention == (badge != "healthy")
    assert results(folder / "site.toml", "arm").asset_danger[-1] == (badge == "danger")


def test_columns_units_and_a_wrapping_encoder_are_settings(tmp_path):
    def as_logged(frame):
        return frame.assign(position=np.degrees(frame.position) % 360).set_axis(
            ["U", "V", "W", "Geber"], axis=1
        )

    record(tmp_path / "plain", "healthy", range(4))
    record(tmp_path / "logged", "healthy", range(4), change=as_logged)
    extra = 'position_unit = "deg"\nposition_wrap = 360\ncolumns = { i_a = "u", i_b = "v", i_c = "w", position = "geber" }'
    sites = write_site(tmp_path / "plain"), write_site(tmp_path / "logged", extra)
    assert [run(site).health for site in sites] == ["learning"] * 2
    np.testing.assert_allclose(*(results(site, "arm").friction_change for site in sites), atol=0.01)


def test_wrong_constants_give_a_message_and_no_model(tmp_path):
    record(tmp_path, "healthy", range(4))
    site = write_site(tmp_path)
    site.write_text(site.read_text().replace("pole_pairs = 3", "pole_pairs = 2"))
    status = run(site, status=1)
    assert "the currents fit pole_pairs = 3" in status.error and status.run_id is None


def test_labels_change_no_score_and_bad_ones_cost_only_the_auc(tmp_path):
    record(tmp_path, "healthy", range(4))
    record(tmp_path, "new", [5, 6], 0.5)
    site = write_site(tmp_path, 'labels = "runs/truth.csv"')
    (tmp_path / "runs/truth.csv").write_text("name,what\n")
    assert "run and fault" in run(site, status=3).refused["truth.csv"]
    before = results(site, "arm")
    (tmp_path / "runs/truth.csv").write_text(
        "run,fault,severity\n2024-03-01_0500,wear,1\n2024-03-01_0600,wear,1\n"
    )
    run(site)
    after = results(site, "arm")
    assert (
        after.auc_low.item() <= after.auc.item() <= after.auc_high.item()
        and after.auc.item() > 0.95
    )
    np.testing.assert_array_equal(before.score, after.score)


def test_every_method_and_the_grid_search_run(tmp_path):
    record(tmp_path, "healthy", range(4))
    site = write_site(
        tmp_path,
        'methods = ["lstm", "physics", "deep_sad", "pilstm"]\nepochs = 3\nlstm_search = true',
    )
    run(site)
    found = results(site, "arm")
    assert np.isfinite(found.run_score).all() and found.rmse.notnull().all(
        "fold"
    ).values.tolist() == [True, True, False, True]
    assert len(list((tmp_path / "archive/arm/cache").glob("validate-*"))) == 16


@pytest.mark.xdist_group("demo")
def test_the_demo_finds_what_it_planted(demo):
    arm, rig = results(demo / "site.toml", "aileron"), results(demo / "site.toml")
    assert (
        1 - arm.auc.sel({"method": "anchored"}) <= (1 - arm.auc.sel({"method": "pilstm"})) / 2
    ).all()
    assert (
        rig.alarm.any("time").values.tolist() == [False, True, False, False]
        and not rig.alarm[: 3 * 144].any()
    )
    own, healthy = (
        0.05**2 * (0.5 * (2 ** (np.arange(3, 9, 0.01) / 1.5) - 1)) ** 2,
        rig.rms[:144, 1].mean().item() ** 2,
    )
    reached = rig.time[3 * 144].values + np.timedelta64(
        int((3 + 0.01 * np.argmax(own + healthy > 0.15**2)) * 24), "h"
    )
    assert rig.forecast_low[1] < reached < rig.forecast_high[1] and abs(
        rig.forecast[1] - reached
    ) < np.timedelta64(12, "h")
