import errno
import json
import uuid

import numpy as np
import pytest
import xarray as xr

from twinwatch.storage.archive import commit, lock, samples, signals
from twinwatch.storage.archive.root import FormatError
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.folder import ConflictError, Folder, redact

LAYOUT = Layout(("B1", "B2"), 100.0, 8, ("g", "g"))


def stage(asset, numbers):
    """Rows for blocks that each hold their own number."""
    rows = []
    for number in numbers:
        row = dict.fromkeys(signals.COLUMNS, 0) | dict.fromkeys(
            ("digest", "file_digest", "file_stamp"), ""
        )
        rows.append(
            row
            | {
                "time": number * 60 * 10**9,
                "source": str(number),
                "parts": 1,
                "length": 8,
                "staged": uuid.uuid4().hex,
            }
        )
        (asset / samples.STAGING).write(
            rows[-1]["staged"], samples.encode(np.full((2, 8), number + 0.1), LAYOUT)
        )
    return rows


def append(asset, numbers):
    return commit.append(asset, commit.recover(asset), LAYOUT, stage(asset, numbers))


def held(asset):
    """The blocks' numbers, as plain xarray reads them."""
    if asset.read("signals.zarr/zarr.json") is None:
        return []
    store = xr.open_zarr(asset.at("signals.zarr"), chunks=None)
    if "samples" not in store:
        return []
    numbers = store.source.values.astype(int)
    np.testing.assert_array_equal(
        store.samples, np.broadcast_to(numbers[:, None, None] + 0.1, store.samples.shape)
    )
    np.testing.assert_array_equal(store.time, numbers.astype("M8[m]"))
    return numbers.tolist()


def intercept(monkeypatch, at, action):
    """Do `action` just before the commit's `at`th write."""
    count = [0]

    def wrap(method):
        def counted(self, *args):
            count[0] += 1
            if count[0] == at:
                action()
            return method(self, *args)

        return counted

    place = wrap(Folder.place)
    monkeypatch.setattr(Folder, "swap", wrap(Folder.swap))
    monkeypatch.setattr(
        Folder, "place", lambda self, slots: [place(self, dict([slot])) for slot in slots.items()]
    )
    return count


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def count_writes(asset):
    with pytest.MonkeyPatch.context() as patch:
        count = intercept(patch, 0, None)
        append(asset / "counted", [1, 2])
    return count[0]


def positions(asset):
    """Every write on disk; on S3, which is slower, the first and last few and some between."""
    total = count_writes(asset)
    return range(1, total + 1) if asset.local else [1, 2, 3, 4, 5, total // 2, total - 1, total]


@pytest.mark.parametrize("before", [[], [5]])
def test_a_commit_may_fail_at_any_write(asset, before):
    for at in positions(asset):
        place = asset / str(at)
        if before:
            append(place, before)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
            intercept(patch, at, disk_full)
            append(place, [1, 2])
        assert held(place) == before
        append(place, [9])
        assert held(place) == before + [1, 2] * (at > 1) + [9]


def test_a_writer_overtaken_at_any_write_changes_nothing_committed(asset):
    for at in positions(asset):
        place = asset / str(at)
        append(place, [5])
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ConflictError):
            intercept(patch, at, lambda place=place: append(place, [7, 8, 9]))
            append(place, [1, 2])
        assert held(place) == [5] + [1, 2] * (at > 1) + [7, 8, 9]


def test_a_commit_whose_staged_chunks_were_deleted_is_dropped(asset):
    append(asset, [5])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        intercept(patch, 3, disk_full)
        append(asset, [1, 2])
    asset.remove(samples.STAGING)
    append(asset, [9])
    assert held(asset) == [5, 9]


def test_a_reader_keeps_its_view_and_late_blocks_are_sorted(asset):
    append(asset, [5])
    view = signals.open_signals(asset.url)
    append(asset, [3])
    assert view.source.values.tolist() == ["5"] and (view.samples == 5.1).all()
    assert signals.open_signals(asset.url).source.values.tolist() == ["3", "5"]


def test_the_index_grows_past_a_chunk(asset, monkeypatch):
    monkeypatch.setattr(signals, "_CHUNK", 2)
    for numbers in ([1], [2, 3, 4], [5]):
        append(asset, numbers)
    assert held(asset) == [1, 2, 3, 4, 5]


def test_a_lost_chunk_raises(asset):
    append(asset, [1])
    asset.remove(f"signals.zarr/{samples.key(0)}")
    with pytest.raises(FileNotFoundError, match="pruned or is damaged"):
        signals.open_signals(asset.url).load()


def test_a_newer_format_is_refused(asset):
    root = json.loads(append(asset, [1]).root)
    root["attributes"]["format_version"] += 1
    asset.write("signals.zarr/zarr.json", json.dumps(root).encode())
    with pytest.raises(FormatError, match="Upgrade"):
        append(asset, [2])


def test_a_live_lock_is_respected_and_a_dead_one_taken_over(asset, monkeypatch):
    monkeypatch.setattr(lock, "LEASE", 1.5)
    with lock.lock(asset), pytest.raises(ConflictError, match="another run"), lock.lock(asset):
        pass
    asset.write(".lock", b"left by a dead run")
    with lock.lock(asset):
        append(asset, [1])
    assert held(asset) == [1] and (asset.local or asset.read(".lock") == b"")


def test_credentials_are_redacted():
    assert redact("no ftp://me:p@ss@host/a?token=1 here") == "no ftp://host/a here"
