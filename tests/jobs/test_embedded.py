"""The Ray that a run starts for itself, and what happens when that run is cut short."""

import ipaddress
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import xarray as xr

import twinwatch
from tests.support import ROOT, analyse, failing, results, same, write_blocks, write_site

BLOCKS = failing(50, 40)
RIG = '[assets.rig]\nkind = "bearings"\nsimulation = { days = 8 }'


def start(site, *options):
    return psutil.Popen(
        [sys.executable, "-m", "twinwatch", "run", site, "--address", "local", *options],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job inherits "ignore",
    )


def until_staging(driver, folder):
    while not list(folder.glob("archive/rig/staging/*")):
        assert driver.poll() is None
        time.sleep(0.02)
    return driver.children(recursive=True)


def survivors(processes):
    alive = psutil.wait_procs(processes, timeout=15)[1]
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]


def test_ray_stays_on_loopback_and_is_gone_after_ctrl_c(tmp_path):
    (tmp_path / "site.toml").write_text(RIG)
    driver = start(tmp_path)
    family = until_staging(driver, tmp_path)
    addresses = {
        end.ip
        for process in [driver, *family]
        for each in process.net_connections()
        for end in (each.laddr, each.raddr)
        if end
    }
    assert addresses and all(
        ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses
    )
    home = next(process.environ()["HOME"] for process in family if process.name() == "raylet")
    assert os.path.exists(f"{home}/ray_bootstrap_config.yaml")
    os.killpg(driver.pid, signal.SIGINT)
    log = driver.communicate(timeout=60)[1]
    assert driver.returncode == 130 and "Traceback" not in log
    assert not survivors(family) and not os.path.exists(home)


def test_a_killed_driver_leaves_no_worker_and_a_killed_worker_is_retried(tmp_path):
    (tmp_path / "site.toml").write_text(RIG)
    driver = start(tmp_path)
    family = until_staging(driver, tmp_path)
    agents = [process for process in family if process.name().endswith("Agent")]
    driver.kill()
    assert not survivors(set(family) - set(agents))
    for agent in agents:  # idle, they would take a minute to give up
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    for chunk in tmp_path.glob("archive/rig/staging/*"):
        chunk.unlink()
    driver = start(tmp_path)
    next(
        process
        for process in until_staging(driver, tmp_path)
        if process.cmdline()[:1] == ["ray::_task"]
    ).kill()
    assert "reading" in driver.communicate(timeout=200)[1] and driver.returncode == 0
    assert results(tmp_path / "site.toml").score.notnull().sum() == 8 * 144 * 4


def test_the_crontab_line_does_a_nights_work_as_two_threads_would(tmp_path):
    folder = tmp_path / "it's 100% a \\% path"
    write_blocks(folder / "data", BLOCKS)
    line = twinwatch.schedule(write_site(folder), at="03:15")["crontab"]
    assert line.startswith("15 3 * * * ")
    # As cron reads it: \% is %, other escapes stay, and a bare % ends the command.
    command = re.sub(
        r"\\(.)|%.*",
        lambda match: "%" if match[1] == "%" else match[0] if match[1] else "",
        line.split(" ", 5)[5],
    )
    # Other BLAS kernels would round differently.
    blas = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
    subprocess.run(
        ["/bin/sh", "-c", command],
        env={"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"} | blas,
        cwd=tmp_path,
        check=True,
    )
    assert "rig: ALARM" in (folder / "site.log").read_text()
    same(results(folder / "site.toml"), analyse(tmp_path / "threads", BLOCKS)[1])


def test_one_worker_gives_the_same_and_python_can_run_twice(tmp_path):
    write_blocks(tmp_path / "data", BLOCKS)
    code = "import sys, twinwatch; sys.exit(sum(twinwatch.run(address='local', cpus=n, full=True).exit_status for n in (2, 1)))"
    site = write_site(tmp_path)
    for name in ("storage", "jobs", "hybrid"):  # a user's own, which are not ours to run
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    same(results(site), analyse(tmp_path / "threads", BLOCKS)[1])


def test_systemd_accepts_the_units(tmp_path):
    import shutil

    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    (folder := tmp_path / 'a "b" 5% $c').mkdir()
    units = twinwatch.schedule(write_site(folder, top='timezone = "Europe/Berlin"'), kind="systemd")
    for name, text in units.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run(
        ["systemd-analyze", "verify", *units], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0 and "twinwatch" not in done.stderr
    assert "network-online" not in units["twinwatch.service"]  # user units have no such target
    assert 'a \\"b\\" 5%% $c' in units["twinwatch.service"]


def test_the_kubernetes_job_never_overlaps_and_needs_lasting_storage(tmp_path):
    site = write_site(tmp_path)
    with pytest.raises(twinwatch.UsageError, match="keeps no files"):
        twinwatch.schedule(site, kind="kubernetes", image="mine")
    site.write_text(f'archive = "s3://bucket/archive"\n{RIG}')
    spec = json.loads(twinwatch.schedule(site, kind="kubernetes", image="mine")["cronjob.json"])[
        "spec"
    ]
    assert (spec["schedule"], spec["concurrencyPolicy"]) == ("0 4 * * *", "Forbid")
    assert spec["jobTemplate"]["spec"]["activeDeadlineSeconds"] < 24 * 3600


@pytest.mark.parametrize("form", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_package_runs_the_demo(tmp_path, form):
    target = tmp_path / "installed"
    what = str(ROOT) if form == "wheel" else f"git+file://{ROOT}"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
            "--target",
            target,
            what,
        ],
        check=True,
    )
    code = f"import twinwatch.jobs.cli as c; assert c.__file__.startswith({str(target)!r}); c.app(['demo'])"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(target)},
        capture_output=True,
        text=True,
    )
    assert {path.name for path in target.iterdir() if "-" not in path.name} <= {"twinwatch", "bin"}
    assert done.returncode == 0 and "starts in B2: outer race" in done.stdout, done.stderr


@pytest.mark.slow
def test_thirty_kills_of_the_driver_lose_and_duplicate_nothing(tmp_path):
    """Each attempt has new files, and is killed at a random moment after it has begun to write."""
    blocks, chance, killed = failing(400, 300), random.Random(0), 0
    site, store = write_site(tmp_path), tmp_path / "archive/rig/signals.zarr"
    for attempt in range(50):
        write_blocks(tmp_path / "data", blocks, numbers=range(8 * attempt, 8 * attempt + 8))
        if killed == 30:
            continue
        before, driver = set(tmp_path.glob("archive/rig/staging/*")), start(site)
        while not set(tmp_path.glob("archive/rig/staging/*")) - before and driver.poll() is None:
            time.sleep(0.002)
        with suppress(psutil.TimeoutExpired):
            driver.wait(chance.choice([0.5, 3.0]) * chance.random())
        if driver.is_running():
            driver.kill()
            killed += 1
        driver.communicate()
        if (store / "zarr.json").exists() and "samples" in (stored := xr.open_zarr(store)):
            assert len(set(stored.source.values)) == stored.sizes["block"]
            np.testing.assert_allclose(stored.samples, blocks[: stored.sizes["block"]], atol=1e-5)
        if list(tmp_path.glob("archive/rig/runs/*/zarr.json")):
            assert results(site).rms.notnull().all()
    assert killed == 30 and twinwatch.run(site).exit_status == 0
    same(results(site), analyse(tmp_path / "undisturbed", blocks)[1])
