"""A real head, a second node, the Jobs API and an S3 server."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest
import xarray as xr
import yaml

from benchmarks.two_nodes import two_nodes
from tests.support import ROOT, analyse, failing, results, same, webhook, write_blocks, write_site

pytestmark = pytest.mark.xdist_group("cluster")
BLOCKS = failing(50, 40)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return analyse(tmp_path_factory.mktemp("whole"), BLOCKS)[1]


@pytest.fixture(scope="module")
def cluster(s3_server):
    with two_nodes() as nodes:

        def call(*args, **more):
            words = [str(arg) for arg in args]
            done = subprocess.run(
                words, env=nodes.env | more, capture_output=True, text=True, timeout=300
            )
            return done.returncode, done.stdout + done.stderr

        nodes.call = call
        yield nodes


@pytest.fixture
def site(tmp_path):
    write_blocks(tmp_path / "data", BLOCKS)
    return write_site(tmp_path)


def test_submit_streams_the_log_and_passes_on_the_exit_status(cluster, site, whole):
    (site.parent / "data/empty.csv").write_text("")
    with webhook() as (url, heard):
        others = {"RAY_ADDRESS": "http://127.0.0.1:1", "TWINWATCH_WEBHOOK": url}
        code, log = cluster.call(
            "twinwatch", "submit", site, "--address", cluster.dashboard, **others
        )
    assert code == 3 and "rig: ALARM" in log and "Refused empty.csv" in log, log
    assert "alarm" in [each["event"] for each in heard] and url not in log
    same(results(site), whole)


def test_submit_can_detach(cluster, site):
    code, log = cluster.call(
        "twinwatch", "submit", site, "--address", cluster.dashboard, "--detach"
    )
    assert code == 0 and not (site.parent / "archive/report.html").exists()
    job = log.split("--follow ")[1].split("`")[0]
    assert (
        "rig: ALARM"
        in cluster.call("ray", "job", "logs", "--follow", "--address", cluster.dashboard, job)[1]
    )


def test_ctrl_c_names_the_submitted_job_and_stops_it(cluster, site):
    with subprocess.Popen(
        ["twinwatch", "submit", site, "--address", cluster.dashboard],
        env=cluster.env,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as client:
        job = next(line for line in client.stderr if "submitted" in line).split()[-1]
        time.sleep(0.2)
        client.send_signal(signal.SIGINT)
        assert f"stopped {job}" in client.stderr.read()
    cluster.call("ray", "job", "logs", "--follow", "--address", cluster.dashboard, job)
    assert (
        "was stopped"
        in cluster.call("ray", "job", "status", "--address", cluster.dashboard, job)[1]
    )


def test_a_wrong_token_is_refused(cluster, site):
    code, log = cluster.call(
        "twinwatch", "submit", site, "--address", cluster.dashboard, RAY_AUTH_TOKEN="wrong"
    )
    assert code == 1 and "token" in log and "Traceback" not in log


def test_plain_ray_job_submit_with_archive_and_source_on_s3(cluster, site, whole, bucket):
    import fsspec

    fsspec.filesystem("s3").put(str(site.parent / "data"), f"{bucket}/data", recursive=True)
    job = (
        "ray",
        "job",
        "submit",
        "--address",
        cluster.dashboard,
        "--working-dir",
        site.parent,
        "--",
        "twinwatch",
        "run",
    )
    code, log = cluster.call(*job)
    assert code and "temporary copy" in log
    site.write_text(
        write_site(site.parent, archive=f"{bucket}/archive")
        .read_text()
        .replace('"data"', f'"{bucket}/data"')
    )
    code, log = cluster.call(*job)
    assert code == 0, log
    found = xr.open_dataset(f"{bucket}/archive/rig", engine="twinwatch").load()
    same(found, whole)
    assert xr.open_zarr(f"{bucket}/archive/rig/signals.zarr").sizes["block"] == 50
    report = fsspec.filesystem("s3").cat(f"{bucket}/archive/report.html").decode()
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in log + report + str(found.attrs)


def test_a_path_that_the_nodes_cannot_see_is_explained_before_work(cluster, site):
    site.write_text(
        site.read_text().replace('"data"', f'"/proc/self/cwd/{site.parent.name}/data"')
    )  # only the driver is there
    done = subprocess.run(
        ["twinwatch", "run", site, "--address", cluster.address],
        env=cluster.env,
        cwd=site.parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "cannot see /proc/self/cwd" in done.stderr
    assert not (site.parent / "archive/rig").exists()


def test_sweep_from_the_command_line(cluster, site):
    plain = site.read_text()
    site.write_text(f'{plain}[assets.lost]\nkind = "bearings"\nsource = "nowhere"')
    assert cluster.call("twinwatch", "run", site, "--address", cluster.address)[0] == 1
    site.write_text(plain)
    code, log = cluster.call(
        "twinwatch",
        "sweep",
        site,
        "-d",
        "scale B1->B2 0:2:5",
        "--target",
        "B2=0.1",
        "--out",
        site.parent / "out",
        "--address",
        cluster.address,
    )
    assert (
        code == 0
        and "5 scenarios over 50 blocks" in log
        and "B3: cannot tell" in log
        and "Closest to it" in log
    ), log
    assert len(list((site.parent / "out").glob("*.csv"))) == 2


@contextmanager
def reading(cluster, folder, days):
    """The driver of a run on a simulated rig, once its workers have begun to read."""
    (folder / "site.toml").write_text(
        f'[assets.rig]\nkind = "bearings"\nsimulation = {{ days = {days} }}'
    )
    with subprocess.Popen(
        ["twinwatch", "run", folder, "--address", cluster.address], env=cluster.env
    ) as driver:
        while not list(folder.glob("archive/rig/staging/*")):
            assert driver.poll() is None
            time.sleep(0.02)
        yield driver


def test_losing_a_node_in_mid_run_loses_nothing(cluster, tmp_path):
    """It leaves the cluster a node short."""
    with reading(cluster, tmp_path, days=12) as driver:
        while not (busy := cluster.tasks_on_second_node()):
            assert driver.poll() is None
        for worker in busy:
            worker.suspend()  # so that it still has its task when the node goes
        cluster.kill_second_node()
        assert driver.poll() is None and not psutil.wait_procs(busy, timeout=30)[1]
    assert driver.returncode == 0
    sources = xr.open_zarr(tmp_path / "archive/rig/signals.zarr").source.values
    assert (
        len(sources) == len(set(sources)) == 12 * 144
        and results(tmp_path / "site.toml").score.notnull().all()
    )


def test_a_node_that_joins_in_mid_run_gets_work(cluster, tmp_path):
    """The cluster is a node short after the test above."""
    with reading(cluster, tmp_path, days=60) as driver:
        cluster.add_second_node()
        while not cluster.tasks_on_second_node():
            assert driver.poll() is None
        driver.kill()


def test_cluster_yaml_passes_rays_validation_and_opens_no_port():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    assert "security_group" not in config["provider"] and config["max_workers"] > 0
    images = {kind["node_config"]["ImageId"] for kind in config["available_node_types"].values()}
    assert len(images) == 1 and "24.04" in images.pop()
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
