"""Timing, peak memory and tables, shared by the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import xarray as xr

import twinwatch
from twinwatch.jobs.compute.embedded import WORKER_ENV

POOL = ThreadPoolExecutor(2)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # added by a call; or for a command, held by its largest process
    value: object = None

    def scaled(self, factor):
        """For a peer that is too slow to be given all of the work."""
        return Cost(self.seconds * factor, self.megabytes, self.value)


def data():
    if "TWINWATCH_DATA" not in os.environ:
        sys.exit("set TWINWATCH_DATA to a folder that holds ims, femto and actuator")
    return Path(os.environ["TWINWATCH_DATA"])


@contextmanager
def run_asset(asset, executor=POOL):
    """The folder and the results of a run on an asset with these keys."""
    with scratch() as folder:
        (folder / "site.toml").write_text(f"[assets.a]\n{asset}")
        assert twinwatch.run(folder, executor=executor).exit_status == 0
        yield folder, xr.open_dataset(folder / "archive/a", engine="twinwatch").load()


def _status(field, pid="self"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def call(function):
    """The best of three calls, or one call if it takes seconds."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _status("VmRSS"), []
    while len(times) < 3 and sum(times) < 4:
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return Cost(min(times), _status("VmHWM") - before, value)


@dataclass(frozen=True)
class Spent:
    """A command's seconds of CPU, in all its processes and in its own; and its own memory."""

    cpu: float
    own_cpu: float
    own_megabytes: float


def _busy_seconds():
    """Of the whole machine, as Ray's processes are not the command's to wait for."""
    times = psutil.cpu_times()
    return sum(times) - times.idle - times.iowait - times.steal - sum(os.times()[:2])


def command(*words, cores=None, env=None):
    """One run of a command, on an idle machine. Its value is what it `Spent`."""
    prefix = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    os.sync()  # so that the last command's writes are not charged to this one
    start, busy, peak, own = time.perf_counter(), _busy_seconds(), 0, (0, 0)
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            [*prefix, *map(str, words)],
            stdout=log,
            stderr=log,
            env=(env or os.environ) | WORKER_ENV,
        )
        while process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                own = sum(process.cpu_times()[:2]), _status("VmHWM", process.pid)
                peak = max(
                    peak, own[1], *(_status("VmHWM", each.pid) for each in process.children(True))
                )
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.perf_counter() - start
        log.seek(0)
        assert process.returncode == 0, log.read().decode()
    return Cost(seconds, peak, Spent(_busy_seconds() - busy, *own))


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def row(*cells):
    print(
        "| "
        + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def versus(work, peer, ours, theirs):
    ratio = theirs.seconds / ours.seconds
    row(
        work,
        peer,
        float(f"{ours.seconds:.3g}"),
        float(f"{theirs.seconds:.3g}"),
        f"{ratio:,.{0 if ratio > 20 else 2}f}",
        round(ours.megabytes),
        round(theirs.megabytes),
    )


def main(parts):
    """Run the parts that the command line names, or all."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
