"""Whole runs, start-up included, through the command line, Python and a submitted job."""

import os
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import twinwatch
from benchmarks import peers
from benchmarks.measure import call, command, data, header, row, scratch, versus
from benchmarks.two_nodes import two_nodes
from twinwatch.hybrid.causal.rig import Rig, chain
from twinwatch.jobs.compute import cluster
from twinwatch.jobs.report import figures, page
from twinwatch.jobs.site.assets import load_site

TWINWATCH = Path(sys.executable).with_name("twinwatch")
SCRIPT = Path(__file__).with_name("script.py")


def _name(number):
    return f"{datetime(2004, 2, 12, 10, 32, 39) + timedelta(minutes=10 * number):%Y.%m.%d.%H.%M.%S}"


def _link(folder, numbers, files=None):
    """Test 2's files, over and over, ten minutes apart."""
    files = files or sorted((data() / "ims/2nd_test").iterdir())
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / "data" / _name(number)).symlink_to(files[number % len(files)])


def _site(folder, extra='format = "ims"'):
    shutil.rmtree(folder / "archive", ignore_errors=True)
    (folder / "site.toml").write_text(f'[assets.a]\nkind = "bearings"\nsource = "data"\n{extra}\n')
    return folder / "site.toml"


def _beside_script(name, folder, order=1):
    ours = command(TWINWATCH, "run", _site(folder, f'format = "ims"\norder = {order}'))
    theirs = command(sys.executable, SCRIPT, folder / "data", order, folder / "out.npy")
    np.testing.assert_allclose(
        xr.open_dataset(folder / "archive/a", engine="twinwatch").rms,
        np.load(folder / "out.npy")[..., 0],
        rtol=1e-4,
    )
    versus(f"First run: {name}", "script", ours, theirs)
    return ours, theirs


def small_and_wide():
    with scratch() as folder:
        _link(folder / "small", range(8))
        command(TWINWATCH, "run", _site(folder / "small"))  # compiles the kernels
        _beside_script("8 blocks", folder / "small")
        _link(folder / "deep", range(288))
        _beside_script("288 blocks, order 32", folder / "deep", 32)
        files = [folder / f"{n}.txt" for n in range(16)]
        for seed, file in enumerate(files):
            np.savetxt(file, Rig(chain(32), samples=20480).block(seed).T, "%.3f", "\t")
        for count, order in ((288, 1), (32, 32)):
            _link(folder / str(order), range(count), files)
            _beside_script(
                f"32 channels, {count} blocks, order {order}", folder / str(order), order
            )


def widest():
    with scratch() as folder:
        (folder / "data").mkdir()
        rig = Rig(chain(128), samples=2048)
        for number in range(160):
            np.savetxt(folder / "data" / _name(number), rig.block(number).T, "%.4f", "\t")
        run = command(TWINWATCH, "run", _site(folder, "rate = 8192"))
    header("First run", "Time (s)", "CPU (s)", "Largest process (MB)")
    row(
        "128 channels, 160 blocks of 2,048 samples",
        run.seconds,
        run.value.cpu,
        round(run.megabytes),
    )


def _nights(name, folder, count, first):
    site = load_site(folder)
    idle = command(TWINWATCH, "run", folder)
    _link(folder, range(count, count + 144))
    day = command(TWINWATCH, "run", folder)
    results = xr.open_dataset(folder / "archive/a", engine="twinwatch").load()
    report = call(lambda: (figures._draw(results), page.write_report(site, twinwatch.status(site))))
    return (
        name,
        first.seconds,
        round(first.megabytes),
        first.value.own_cpu,
        idle.seconds,
        day.seconds,
        report.seconds,
        (folder / "archive/report.html").stat().st_size / 1e6,
    )


def archives():
    with scratch() as folder:
        _link(folder, range(984))
        ours, theirs = _beside_script("Test 2", folder)
        nights = [_nights("Test 2", folder, 984, ours)]
        for number in range(984, 984 + 144):
            (folder / "data" / _name(number)).unlink()
        versus(
            "First run: Test 2, from Python",
            "script",
            command(
                sys.executable, "-c", f"import twinwatch; twinwatch.run({str(_site(folder))!r})"
            ),
            theirs,
        )
        with two_nodes() as nodes:
            for state in ("new", "used"):
                job = command(
                    TWINWATCH, "submit", _site(folder), "--address", nodes.dashboard, env=nodes.env
                )
                versus(f"First run: Test 2, as a job on a {state} cluster", "script", job, theirs)
        _link(folder, range(984, 9840))
        one = command(
            TWINWATCH, "run", _site(folder), "--cpus", 1, cores=[min(os.sched_getaffinity(0))]
        )
        ours, _ = _beside_script("ten times Test 2", folder)
        versus("Two cores: ten times Test 2", "one core", ours, one)
        nights.append(_nights("ten times Test 2", folder, 9840, ours))
    header(
        "Archive",
        "First run (s)",
        "Largest process (MB)",
        "Driver's CPU (s)",
        "Nothing new (s)",
        "One more day (s)",
        "Report (s)",
        "Report (MB)",
    )
    for night in nights:
        row(*night)


def sweeps():
    from dowhy import gcm

    with scratch() as folder, cluster.connect() as ray:
        _link(folder, range(984))
        site = _site(folder, 'format = "ims"\ngraph = ["B1->B2", "B2->B3", "B3->B4"]')
        twinwatch.run(site, executor=ray)
        frame = pd.DataFrame(
            np.loadtxt(folder / "data" / _name(0)), columns=["B1", "B2", "B3", "B4"]
        )
        model = peers.dowhy_chain(frame, chain(4)[..., 0])
        theirs = call(lambda: gcm.counterfactual_samples(model, {"B1": lambda _: 0}, frame).std())
        ours = call(
            lambda: twinwatch.sweep(
                site, "scale B1->B2 0:2:40", "scale B2->B3 0:2:25", executor=ray
            )
        )
        versus(
            "1,000 scenarios on Test 2, Ray up",
            "DoWhy on 2 cores",
            ours,
            theirs.scaled(1000 * 984 / 2),
        )
        huge = command(
            TWINWATCH, "sweep", site, "-d", "scale B1->B2 0:2:400", "-d", "scale B2->B3 0:2:250"
        )
        versus(
            "100,000 scenarios on Test 2, command line",
            "DoWhy on 2 cores",
            huge,
            theirs.scaled(100_000 * 984 / 2),
        )


def reading():
    from concurrent.futures import ThreadPoolExecutor

    from twinwatch.jobs.compute.tasks import Tasks
    from twinwatch.jobs.ingest import intake as ingest
    from twinwatch.storage.archive import signals

    def ingest_as(extra):
        asset = load_site(_site(folder, extra)).asset(None)
        ingest.ingest(
            Tasks(pool, "a", asset.folder),
            asset,
            ingest.plan(asset, ingest.find(asset, seen := signals.load(asset.folder)), seen, {}),
        )

    with scratch() as folder, ThreadPoolExecutor(1) as pool:
        _link(folder, range(288))
        versus(
            "Ingest through `table`: 288 files",
            "`ims`",
            call(lambda: ingest_as("rate = 20480")),
            call(lambda: ingest_as('format = "ims"')),
        )
        text = b"".join(file.read_bytes() for file in sorted((folder / "data").iterdir()))
        shutil.rmtree(folder / "data")
        (folder / "data").mkdir()
        with open(folder / "data/2024-01-01.tsv", "wb") as file:
            while file.tell() < 2 * 2**30:
                file.write(text)
        big = command(TWINWATCH, "run", _site(folder, "rate = 20480"))
        demo = command(TWINWATCH, "demo", folder / "demo")
    header("Command", "Time (s)", "Largest process (MB)")
    row("`run` on one file of 2 GiB", big.seconds, round(big.megabytes))
    row("`demo`", demo.seconds, round(demo.megabytes))
    row(
        "`--help`",
        call(lambda: subprocess.run([TWINWATCH, "--help"], capture_output=True)).seconds,
        "",
    )
