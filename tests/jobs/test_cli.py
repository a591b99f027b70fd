import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import twinwatch
from tests import support
from tests.support import analyse, cli, failing, write_blocks

BEARINGS = '[assets.a]\nkind = "bearings"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'achive = "x"\n{BEARINGS}', "achive: unknown key; the nearest valid name is 'archive'"),
        (
            f'{BEARINGS}sorce = "x"',
            "assets.a.sorce: unknown key; the nearest valid name is 'source'",
        ),
        (f'{BEARINGS}format = "IMS"', "nearest valid name is 'ims'"),
        (f"{BEARINGS}order = 1000", "assets.a.order: Input should be less than or equal to 128"),
        (f'{BEARINGS}graph = ["B1-B2"]', "assets.a.graph: 'B1-B2' is not a link"),
        (
            f"{BEARINGS}events = [{{ time = 2024-01-01, not = 'x' }}]",
            "assets.a.events.0.not: unknown key; the nearest valid name is 'note'",
        ),
        (
            f"{BEARINGS}baseline = {{ start = 2024-01-01, ende = 2024-01-02 }}",
            "assets.a.baseline.ende: unknown key; the nearest valid name is 'end'",
        ),
        (
            '[assets.a]\nkind = "bearing"',
            "assets.a.kind: must be 'bearings' or 'actuator'; the nearest valid name is 'bearings'",
        ),
        ('[assets.a]\nkind = "actuator"', "motor is missing"),
        (
            '[assets.a]\nkind = "actuator"\nmotor = { pole_pairs = 3, back_emf = 1, inertia = 1, poles = 3 }',
            "nearest valid name is 'pole_pairs'",
        ),
        (f'timezone = "Europe/Berln"\n{BEARINGS}', "nearest valid name is 'Europe/Berlin'"),
        (f'archive = "s3://key:secret@bucket"\n{BEARINGS}', "no credentials in it"),
        ("archive = archive", "line 1"),
    ],
)
def test_a_wrong_site_file(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    code, output = cli("run", tmp_path)
    assert code == 2 and message in output and "secret" not in output


def test_help_imports_nothing_heavy():
    code = "import sys, jobs.cli; assert not {'numpy', 'pydantic', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_status_check(tmp_path, monkeypatch):
    monkeypatch.setattr(
        support, "START", datetime.now().replace(minute=0, second=0) - pd.Timedelta(hours=40)
    )
    analyse(tmp_path, failing(30))
    assert cli("status", tmp_path, "--check")[0] == 0
    assert json.loads(cli("status", tmp_path, "--json")[1])["assets"]["rig"]["health"] == "healthy"
    state = tmp_path / "archive/rig/state.json"
    state.write_text(
        json.dumps(json.loads(state.read_text()) | {"time": "2024-01-01T00:00:00+00:00"})
    )
    code, output = cli("status", tmp_path, "--check")
    assert code == 1 and "A night was missed" in output and cli("status", tmp_path)[0] == 0


def test_init_says_what_only_the_user_knows_and_overwrites_nothing(tmp_path):
    write_blocks(tmp_path / "Pumpe Süd", failing(3))
    site = tmp_path / "site.toml"
    code, output = cli("init", tmp_path / "Pumpe Süd", "--site", site)
    assert code == 0 and "3 recordings of bearings" in output and "set `rate`" in output
    site.write_text(site.read_text().replace("# rate", "rate"))
    assert (
        support.run(site).count == 3 and cli("init", tmp_path / "Pumpe Süd", "--site", site)[0] == 2
    )


def test_export(tmp_path):
    found = analyse(tmp_path, failing(30), names=["=1+1", "-x", "@y", "Bé"])[1]
    assert (
        cli("export", tmp_path, "-o", tmp_path / "all.nc")[0]
        == cli("export", tmp_path, "-o", tmp_path / "csv")[0]
        == 0
    )
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "all.nc", decode_timedelta=False), found)
    table = pd.read_csv(tmp_path / "csv/time-channel.csv")
    assert table.channel[:4].tolist() == ["'=1+1", "'-x", "'@y", "Bé"]
    np.testing.assert_allclose(table.growth, found.growth.values.ravel(), rtol=1e-6)
    with pytest.raises(twinwatch.UsageError, match="nearest is 'score'"):
        twinwatch.export(tmp_path, tmp_path / "x", variables=["scores"])
