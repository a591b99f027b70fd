import os
import uuid
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest

from tests.support import POOL, results, run


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TWINWATCH_DATA"):
        pytest.skip("set TWINWATCH_DATA to a folder that holds ims, femto and actuator")
    return Path(os.environ["TWINWATCH_DATA"])


@pytest.fixture(scope="session")
def test2(data, tmp_path_factory):
    """The site, status and results of a run on all of IMS Test 2."""
    site = tmp_path_factory.mktemp("test2") / "site.toml"
    site.write_text(
        f'[assets.test2]\nkind = "bearings"\nformat = "ims"\nsource = "{data}/ims/2nd_test"\n'
        "failures = [2004-02-19T06:12:39]\n"
    )
    return site, run(site), results(site, "test2")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder, after a run."""
    import twinwatch

    folder = tmp_path_factory.mktemp("demo")
    assert twinwatch.demo(folder, executor=POOL).exit_status == 0
    return folder


@pytest.fixture(scope="session")
def s3_server():
    """moto's S3 server on loopback, with credentials in the usual variables."""
    import logging

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "a-secret-for-moto")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield
    server.stop()


@pytest.fixture
def bucket(s3_server):
    import fsspec

    name = f"s3://{uuid.uuid4().hex}"
    fsspec.filesystem("s3").mkdir(name)
    return name
