"""A night goes on from the last one's state, and still publishes what a full rerun would."""

import shutil

import numpy as np
import pytest

from benchmarks.pump import GEOMETRY, RATED, Pump
from tests.pumps import HOUR, site_file, times_for, write
from tests.support import results, run, same
from twinwatch.hybrid.vibration import normal
from twinwatch.storage.archive import publish

COUNT, KEYS = 200, f"shaft_rpm = {RATED}\n{GEOMETRY}\nlimit = 0.25\nstale_hours = 1e6\n"
TIMES = times_for(COUNT, 12 * HOUR)


@pytest.fixture(scope="module")
def blocks():
    """A life with a stop, a weak sensor, a step to another unit, and a defect that ends in danger."""
    number = np.arange(COUNT)
    rpm = RATED * ((number < 125) | (number > 130))
    found = Pump(samples=2048).history(COUNT, rpm=rpm, defect=np.interp(number, [165, 199], [0, 8]))
    found[134:143, 2] /= 5
    found[150:158] *= 9.81
    return found


def arrive(folder, blocks, rows):
    write(folder, blocks[rows], [TIMES[row] for row in np.arange(COUNT)[rows]], unit="")


def whole(folder, blocks, keys=KEYS):
    arrive(folder, blocks, slice(None))
    run(site_file(folder, keys))
    return results(folder / "site.toml")


@pytest.fixture(scope="module")
def expected(blocks, tmp_path_factory):
    found = whole(tmp_path_factory.mktemp("whole"), blocks)
    assert {"weak", "rescaled"} <= set(found.sensor.values.ravel()) and found.danger[-1].any()
    assert "outer race" in found.diagnosis.values
    return found


@pytest.fixture
def scored(monkeypatch):
    """How many blocks are scored."""
    counts, score = [], normal.score

    def counting(indicators, *others, **options):
        counts.append(indicators.sizes["time"])
        return score(indicators, *others, **options)

    monkeypatch.setattr(normal, "score", counting)
    return counts


def test_night_by_night_scores_only_the_latest_days(
    tmp_path, blocks, expected, scored, monkeypatch
):
    monkeypatch.setitem(publish._CHUNKS, "time", 32)
    arrive(tmp_path, blocks, slice(125))
    run(site_file(tmp_path, KEYS))
    for start in range(125, COUNT, 5):
        arrive(tmp_path, blocks, slice(start, start + 5))
        scored.clear()
        run(tmp_path)
        assert sum(scored) <= 5 + 1  # a day that was half there is done again
    same(results(tmp_path / "site.toml"), expected)


def test_a_late_file_replays_from_shortly_before_it(tmp_path, blocks, expected, scored):
    arrive(tmp_path, blocks, np.arange(COUNT) != 185)
    run(site_file(tmp_path, KEYS))
    arrive(tmp_path, blocks, [185])
    scored.clear()
    run(tmp_path)
    assert 15 <= sum(scored) <= 3 * 15
    same(results(tmp_path / "site.toml"), expected)


@pytest.mark.parametrize(
    "change",
    [
        f"events = [{{ time = {TIMES[180].isoformat()} }}]",
        f"conditions = [{{ start = {TIMES[170].isoformat()}, speed = 1700 }}]",
        f"failures = [{TIMES[199].isoformat()}]",
        f'scenarios = {{ then = ["couplings {TIMES[190]:%Y-%m-%d}"] }}',
        "threshold = 6",
    ],
    ids=["event", "conditions", "failure", "scenario", "threshold"],
)
def test_a_changed_key_gives_what_a_first_run_would(tmp_path, blocks, expected, change):
    whole(tmp_path / "changed", blocks)
    run(site := site_file(tmp_path / "changed", KEYS + change))
    same(results(site), whole(tmp_path / "first", blocks, KEYS + change))
    run(site_file(tmp_path / "changed", KEYS))
    same(results(site), expected)


@pytest.mark.parametrize(
    "lost",
    [
        "cache/checkpoint-*",
        "cache/indicators.zarr/rms/c*",
        "cache/indicators.zarr/moments/c*",
        "runs/*/score/c*",
        "cache/*.npz",
    ],
)
def test_whatever_is_damaged_is_worked_out_again(tmp_path, blocks, expected, lost):
    arrive(tmp_path, blocks, slice(190))
    run(site_file(tmp_path, KEYS))
    paths = list((tmp_path / "archive/rig").glob(lost))
    assert paths
    for path in paths:
        path.write_bytes(path.read_bytes()[:-9])
    arrive(tmp_path, blocks, slice(190, None))
    run(tmp_path)
    same(results(tmp_path / "site.toml"), expected)


def test_indicators_of_other_signals_are_not_used(tmp_path, blocks, expected):
    whole(tmp_path, blocks[::-1])
    for name in ("archive/rig/signals.zarr", "data"):
        shutil.rmtree(tmp_path / name)
    same(whole(tmp_path, blocks), expected)
