"""A cached step whose output changes must get a new version, or users would be served the old one.

After raising a version, record the new outputs: ``python -m tests.jobs.test_step_versions``.
"""

import json
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import twinwatch
from twinwatch.jobs.compute.steps import VERSIONS

RECORD = Path(__file__).with_name("step_versions.json")
SITE = """
[assets.rig]
kind = "bearings"
simulation = { days = 3, onset_day = 1.5 }
graph = "discover"

[assets.arm]
kind = "actuator"
simulation = { healthy = 4, seconds = 10, tests = [{ runs = 1, fault = "dry_friction", severity = 0.3 }] }
methods = ["anchored", "pilstm", "physics", "lstm", "deep_sad"]
folds = 2
epochs = 2
lstm_search = true
"""
# Digests; and eigenvectors, which are not unique
UNSTABLE = {"key", "marks", "day_keys", "directions"}
TOLERANCE = 2e-3  # other processors round differently, and training magnifies it


def _size(values):
    """One number that moves with an array's shape and contents."""
    if values.dtype.kind in "OSU":
        return float(sum(len(text) + 1 for text in values.ravel().tolist()))
    if values.dtype.kind == "M":
        return float(values.size)
    return float(np.nansum(np.abs(np.nan_to_num(values.astype(float), posinf=0, neginf=0))))


def outputs(folder):
    """By step: its version, and the size of each of its arrays, over a run of `SITE`."""
    (folder / "site.toml").write_text(SITE)
    with ThreadPoolExecutor(1) as pool:
        assert twinwatch.run(folder, executor=pool).exit_status == 0
    rig, sizes = folder / "archive/rig", defaultdict(lambda: defaultdict(float))
    kept = [
        (path.name.partition("-")[0], np.load(path))
        for path in folder.glob("archive/*/cache/*.npz")
    ]
    kept.append(("measure", xr.open_zarr(rig / "cache/indicators.zarr")))
    results = xr.open_dataset(rig, engine="twinwatch")
    kept.append(
        (
            "checkpoint",
            {f"result {name}": each for name, each in results.items() if "time" in each.dims},
        )
    )
    for step, arrays in kept:
        for name in set(arrays) - UNSTABLE:
            sizes[step][name] += _size(np.asarray(arrays[name]))
    return {
        step: {
            "version": version,
            "sizes": {name: float(f"{size:.6g}") for name, size in sorted(sizes[step].items())},
        }
        for step, version in sorted(VERSIONS.items())
    }


def test_each_steps_output_is_that_of_its_version(tmp_path):
    now, recorded = outputs(tmp_path), json.loads(RECORD.read_text())
    versions = [
        {step: each["version"] for step, each in table.items()} for table in (now, recorded)
    ]
    assert versions[0] == versions[1], "record the new versions; see this file's docstring"
    assert all(each["sizes"] for each in now.values()), "SITE must run every step"
    for step, each in now.items():
        assert each["sizes"] == pytest.approx(recorded[step]["sizes"], rel=TOLERANCE, abs=1e-9), (
            f"{step} has changed; raise its version"
        )


def test_a_new_version_of_one_step_repeats_no_other_steps_work(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text(
        '[assets.rig]\nkind = "bearings"\nsimulation = { days = 2 }'
    )

    def files():
        assert twinwatch.run(tmp_path).exit_status == 0
        return {
            path.name: path.stat().st_mtime_ns for path in tmp_path.glob("archive/rig/cache/*.npz")
        }

    before = files()
    monkeypatch.setattr("twinwatch.jobs.night.survey.__version__", "99")
    monkeypatch.setitem(VERSIONS, "envelope", 99)
    rewritten = {
        name.partition("-")[0] for name, time in files().items() if before.get(name) != time
    }
    assert rewritten == {"envelope", "figures", "shown_speeds"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORD.write_text(json.dumps(outputs(Path(scratch)), indent=1) + "\n")
