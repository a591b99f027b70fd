"""Night after night: only new work is done, and the answer is that of one full run."""

import json
import os
import shutil
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import (
    SimpleHTTPRequestHandler,
    ThreadingHTTPServer,
)
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import twinwatch
from tests.support import (
    ROOT,
    analyse,
    failing,
    results,
    run,
    same,
    webhook,
    when,
    write_blocks,
    write_site,
)
from twinwatch.jobs.compute.blocks import Blocks
from twinwatch.storage.archive import runs
from twinwatch.storage.archive.lock import lock
from twinwatch.storage.folder import Folder

BLOCKS = failing(50, 40)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return analyse(tmp_path_factory.mktemp("whole"), BLOCKS)[1]


@pytest.fixture
def site(tmp_path):
    write_blocks(tmp_path / "data", BLOCKS)
    return write_site(tmp_path)


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(nights=st.lists(st.integers(0, 3), min_size=50, max_size=50))
def test_any_order_and_batching_of_ingest(whole, nights):
    with tempfile.TemporaryDirectory() as name:
        site = write_site(Path(name))
        for night in sorted(set(nights)):
            write_blocks(
                Path(name, "data"), BLOCKS, numbers=np.flatnonzero(np.equal(nights, night)).tolist()
            )
            run(site)
        same(results(site), whole)
        assert xr.open_zarr(f"{name}/archive/rig/signals.zarr").sizes["block"] == 50


def test_nothing_new_starts_no_ray_and_deleted_files_stay(site, whole, monkeypatch):
    first = run(site)
    files = sorted((site.parent / "data").iterdir())
    files[0].unlink()
    os.utime(files[1], (0, 0))
    monkeypatch.setattr("twinwatch.jobs.compute.cluster.connect", None)
    [again] = twinwatch.run(site).assets
    assert (again.run_id, again.changes, again.error) == (first.run_id, "Nothing new.", "")
    shutil.rmtree(site.parent / "archive/rig/cache")
    assert run(site, full=True).run_id > first.run_id
    same(results(site), whole)


def test_only_new_blocks_are_read_again(tmp_path, monkeypatch):
    analyse(tmp_path, BLOCKS[:48])
    read, original = [], Blocks.__iter__
    monkeypatch.setattr(Blocks, "__iter__", lambda self: read.extend(self.slots) or original(self))
    monkeypatch.setattr("twinwatch.jobs.bearings.pipeline.close_up", lambda *_: ({}, {}))
    write_blocks(tmp_path / "data", BLOCKS, numbers=[48, 49])
    assert run(tmp_path).changes == "2 new blocks." and set(read) == {48, 49}
    run(write_site(tmp_path, "threshold = 5"))
    assert set(read) == {48, 49} and results(tmp_path / "site.toml").threshold == 5


@pytest.mark.parametrize("written", [0.5, 0.95])
def test_a_file_still_being_written_comes_right(site, whole, written):
    last = max((site.parent / "data").iterdir())
    lines = last.read_text().splitlines(keepends=True)
    last.write_text("".join(lines[: int(written * len(lines))]))
    run(site, status=3 if written == 0.5 else 0)
    last.write_text("".join(lines))
    run(site)
    same(results(site), whole)


def test_a_growing_recording_adds_only_its_new_blocks(tmp_path):
    frame = pd.DataFrame(
        np.hstack(BLOCKS[:6]).T, pd.date_range(when(0), periods=6 * 2048, freq="ms")
    )
    site = tmp_path / "site.toml"
    site.write_text('[assets.rig]\nkind = "bearings"\nsource = "log.csv"\nblock_samples = 2048')
    for rows in (5000, len(frame)):
        frame[:rows].add_prefix("B").to_csv(
            tmp_path / "log.csv", index_label="time", float_format="%.5f"
        )
        run(site)
    np.testing.assert_allclose(
        twinwatch.open_signals(tmp_path / "archive/rig").samples, BLOCKS[:6], atol=1e-5
    )
    assert xr.open_zarr(tmp_path / "archive/rig/signals.zarr").part.values.tolist() == [
        0,
        1,
        2,
        2,
        3,
        4,
        5,
    ]


def test_a_changed_file_is_reported_and_taken_on_request(site, whole):
    [path] = write_blocks(site.parent / "data", 2 * BLOCKS, numbers=[30])
    old = run(site).run_id
    write_blocks(site.parent / "data", BLOCKS, numbers=[30])
    status = run(site, status=3)
    assert "--replace" in status.refused[path.name] and status.run_id == old
    run(site, replace_changed=True)
    same(results(site), whole)
    assert (
        xr.open_dataset(site.parent / "archive/rig", engine="twinwatch", run=old).rms[30, 0]
        > 1.9 * whole.rms[30, 0]
    )


def test_a_corrected_time_zone_moves_the_archive(site):
    run(site)
    run(write_site(site.parent, top='timezone = "Etc/GMT-2"'))
    assert results(site).time.values.tolist() == [
        pd.Timestamp(when(n - 2)).value for n in range(50)
    ]


def test_files_never_move_onto_the_times_of_those_that_cannot(site):
    run(site)
    for path in sorted((site.parent / "data").iterdir())[:20]:
        path.unlink()
    run(write_site(site.parent, top='timezone = "Etc/GMT-1"'), status=3)
    assert results(site).indexes["time"].is_unique


def test_refused_files_stop_nothing(site, whole):
    data = site.parent / "data"
    (data / "2024-02-01T00-00-00.csv").write_text("")
    (data / "2024-02-02T00-00-00.csv").write_text("B1,B2\n" + "1.5,2\n" * 900)
    shutil.copy(data / "2024-03-01T05-00-00.csv", data / "copy of 2024-03-01T05-00-00.csv")
    for _ in range(2):
        causes = list(run(site, status=3).refused.values())
        assert (
            "empty" in causes[0]
            and "lacks channel B3, B4" in causes[1]
            and "same time as" in causes[2]
        )
    same(results(site), whole)


def test_a_source_on_a_web_server(site, whole):
    handler = partial(SimpleHTTPRequestHandler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.write_text(
            site.read_text().replace('"data"', f'"http://127.0.0.1:{server.server_port}/data/"')
        )
        first, again = run(site), run(site)
        server.shutdown()
    assert again.run_id == first.run_id
    same(results(site), whole)


def test_one_failing_asset_does_not_stop_the_rest(site, whole):
    status = run(
        write_site(site.parent, '[assets.lost]\nkind = "bearings"\nsource = "nowhere"'), status=1
    )
    assert status.health == "alarm" and "does not exist" in twinwatch.status(site)[1].error
    fleet = xr.open_datatree(site.parent / "archive", engine="twinwatch")
    assert list(fleet) == ["rig"] and not fleet["rig"].score.variable._in_memory
    same(fleet["rig"].to_dataset(), whole)


def test_a_summary_with_a_key_from_another_release_still_reads(site):
    root = site.parent / f"archive/rig/runs/{run(site).run_id}.zarr/zarr.json"
    root.write_text(root.read_text().replace('"summary": "{', '"summary": "{\\"mood\\": 1, '))
    assert (
        "mood" in root.read_text()
        and twinwatch.status(site)[0].health == run(site).health == "alarm"
    )


def test_an_overlapping_run_changes_nothing(site):
    with lock(Folder(str(site.parent / "archive/rig"))):
        assert "another run" in run(site, status=1).error
    assert os.listdir(site.parent / "archive/rig") == [".lock"]


def test_a_full_disk_while_publishing_leaves_the_last_run(tmp_path, whole, monkeypatch):
    before = analyse(tmp_path, BLOCKS[:45])[1]
    write_blocks(tmp_path / "data", BLOCKS, numbers=range(45, 50))
    write_all = Folder.write_all

    def full(self, objects):
        write_all(self, {key: data for key, data in objects.items() if key < "score/"})
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write_all", full)
        assert "No space" in run(tmp_path, status=1).error
    same(results(tmp_path / "site.toml"), before)
    run(tmp_path)
    same(results(tmp_path / "site.toml"), whole)


def test_a_newer_store_is_refused_untouched(site):
    run(site)
    root = site.parent / "archive/rig/signals.zarr/zarr.json"
    root.write_text(root.read_text().replace('"format_version": 1', '"format_version": 2'))

    def stamps():
        return {path: path.stat().st_mtime_ns for path in (site.parent / "archive/rig").rglob("*")}

    before = stamps()
    assert "Upgrade twinwatch" in run(site, status=1, full=True).error and stamps() == before


def test_retention_counts_from_being_superseded(tmp_path):
    asset, now = Folder(str(tmp_path)), datetime.now(UTC)
    ids = {
        age: f"{now - timedelta(days=age):%Y%m%dT%H%M%S.%fZ}" for age in (400, 300, 100, 50, 5, 0.5)
    }
    for age, name in ids.items():
        runs.store(asset, name).write("partial" if age in (50, 0.5) else "zarr.json", b"{}")
    runs.prune(asset, timedelta(days=30), now)
    assert runs.ids(asset / "runs") == [ids[100], ids[5], ids[0.5]]


def test_a_pruned_run_raises_rather_than_reads_as_no_alarm(site):
    run(write_site(site.parent, top="keep_days = 0"))
    view = xr.open_dataset(site.parent / "archive/rig", engine="twinwatch")
    run(write_site(site.parent, "threshold = 1e6", top="keep_days = 0"))
    with pytest.raises(FileNotFoundError, match="pruned"):
        view.alarm.load()
    assert "B2" in [
        alarm["channel"]
        for alarm in json.loads((site.parent / "archive/rig/alarms.json").read_text())
    ]


def test_the_webhook_hears_once_of_each_thing(tmp_path, caplog):
    answer = [500]
    with webhook(lambda: answer[0]) as (url, heard):
        blocks = BLOCKS[:, [1, 3]].copy()
        blocks[30:, 1] = 0
        analyse(tmp_path, blocks[:48], "stale_hours = 36", top=f'webhook = "{url}"')
        assert "did not answer" in caplog.text and "secret" not in caplog.text
        answer[0] = 200
        run(tmp_path)
        write_blocks(tmp_path / "data", blocks, numbers=[48, 49])
        run(tmp_path)
        shutil.rmtree(tmp_path / "data")
        run(tmp_path, status=1)
        run(tmp_path, status=1)
    assert sorted(each["event"] for each in heard) == ["alarm", "failed", "sensor", "stale"]


@pytest.mark.parametrize("form", ["blocks", "frame", "dataset"])
def test_append_from_python(tmp_path, form):
    site = tmp_path / "site.toml"
    site.write_text('[assets.rig]\nkind = "bearings"\nblock_samples = 2048')
    times, names = (
        pd.date_range(when(0), periods=3 * 2048, freq="ms", name="time"),
        ["B1", "B2", "B3", "B4"],
    )
    frame = pd.DataFrame(np.hstack(BLOCKS[:3]).T, times, names)
    blocks = xr.Dataset(
        {"samples": (("time", "channel", "sample"), BLOCKS[:3])},
        {"time": times[::2048], "channel": names},
        {"sample_rate": 1000},
    )
    data = {"blocks": blocks, "frame": frame, "dataset": frame.to_xarray()}[form]
    assert [twinwatch.append(site, data) for _ in range(2)] == [3, 0]
    xr.testing.assert_equal(
        twinwatch.open_signals(tmp_path / "archive/rig").samples.astype(float), blocks.samples
    )
    with pytest.raises(ValueError, match="lacks channel B4"):
        twinwatch.append(site, frame.drop(columns="B4"))


def test_an_archive_of_format_1_opens_and_carries_on(tmp_path):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-1.zip", tmp_path)
    fleet = xr.open_datatree(tmp_path / "archive", engine="twinwatch").load()
    assert fleet["rig"].alarm.any("time").values.tolist() == [False, True]
    assert fleet["arm"].friction_change[-1] == pytest.approx(0.5, abs=0.1)
    stored = twinwatch.open_signals(tmp_path / "archive/rig")
    np.testing.assert_allclose(stored.samples.std("sample"), fleet["rig"].rms, rtol=1e-6)
    assert run(tmp_path).count == stored.sizes["time"]
    assert run(tmp_path, full=True).count == stored.sizes["time"]
