import pytest

from twinwatch.storage.folder import Folder


@pytest.fixture(params=["disk", "s3"])
def asset(request, tmp_path):
    return (
        Folder(str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket"))
        / "asset"
    )
