"""Where work runs, and the keys that it is cached under."""

import os
import subprocess
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import twinwatch
from tests.support import ROOT, analyse, failing, results, same, write_blocks, write_site
from twinwatch.jobs.compute import cluster, executor
from twinwatch.storage.archive.cache import digest
from twinwatch.storage.formats.reading import Reading


@pytest.fixture
def site(tmp_path):
    write_blocks(tmp_path / "data", failing(50, 40))
    return write_site(tmp_path)


def test_a_small_job_starts_no_ray_and_a_large_one_does(site, tmp_path, monkeypatch):
    def connect(*_, **__):
        raise OSError("no room")

    monkeypatch.setattr(cluster, "connect", connect)
    assert twinwatch.run(site).exit_status == 0
    same(results(site), analyse(tmp_path / "threads", failing(50, 40))[1])
    assert twinwatch.sweep(site, "cut B1->B2").counterfactual_rms.notnull().all()
    assert "Ray could not be started" in twinwatch.run(site, address="local").assets[0].error
    site.write_text('[assets.big]\nkind = "bearings"\nsimulation = { days = 100 }')
    assert "Ray could not be started" in twinwatch.run(site).assets[0].error


def test_dasks_chunks_can_be_sent_to_other_processes(site, tmp_path, monkeypatch):
    expected = analyse(tmp_path / "threads", failing(50, 40))[1]
    monkeypatch.setattr("twinwatch.jobs.bearings.passes._MOST_ROWS", 16)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert twinwatch.run(site, executor=pool).exit_status == 0
    xr.testing.assert_allclose(results(site), expected, atol=1e-6)


class _Ray:
    """As much of Ray as the executor uses. Its tasks never finish."""

    cores, refuses = 0, False

    def __init__(self):
        self.cancelled = []

    def cluster_resources(self):
        return {"CPU": self.cores}

    def remote(self, **_):
        return lambda function: SimpleNamespace(remote=self._submit)

    def _submit(self, *_):
        if self.refuses:
            raise TypeError("cannot pickle")
        return SimpleNamespace(future=Future)

    def cancel(self, reference):
        self.cancelled.append(reference)


def test_the_executor_frees_slots_cancels_tasks_and_sees_new_cores(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ray := _Ray())
    monkeypatch.setattr(executor, "RECOUNT", 0)
    with executor.RayExecutor({}) as pool:
        ray.refuses = True
        with pytest.raises(TypeError):
            pool.submit(print)
        assert not pool.in_flight
        ray.refuses, room = False, pool.most_in_flight
        pool.submit(print).cancel()
        assert len(ray.cancelled) == 1 and not pool.in_flight
        ray.cores = 100
        assert pool.most_in_flight > room + 100
        pool.submit(print)
    assert len(ray.cancelled) == 2


def test_long_arrays_that_print_alike_have_different_keys():
    first = xr.DataArray(np.zeros(5000), {"x": np.arange(5000)})
    others = [
        first.where(first.x != 2500, 1),
        first.assign_coords(x=first.x + 0.5),
        first.rename(x="y"),
    ]
    assert len({digest(each) for each in (first, first.copy(), *others)}) == 4
    assert digest(first.to_dataset(name="a")) != digest(others[0].to_dataset(name="a"))
    with pytest.raises(TypeError, match="cache key"):
        digest(object())


def test_a_new_way_of_reading_rereads_files_only_once_it_is_used():
    @dataclass(frozen=True)
    class Later(Reading):
        sheet: str = ""

    keys = {"rate": 100.0, "columns": {"B1": "x"}, "start": datetime(2024, 1, 1)}
    prints = [
        digest(each.fingerprint())[:8]
        for each in (Reading(**keys), Later(**keys), Later(sheet="2", **keys))
    ]
    assert prints[0] == prints[1] != prints[2]
    assert prints[0] == "75e83cde"  # as 0.1.0 stamped its files


def test_kernels_compile_with_nowhere_to_cache_them(tmp_path):
    """A module with no file stands for one in a read-only install."""
    code = "from twinwatch.hybrid.compiled import kernel\nassert kernel(lambda x: x + 1)(1) == 2"
    subprocess.run(
        [sys.executable, "-c", code], check=True, cwd=ROOT, env=os.environ | {"HOME": "/proc"}
    )
