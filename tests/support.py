"""Small sites on disk, and runs of them that need no Ray."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from typer.testing import CliRunner

import twinwatch
from twinwatch.hybrid.causal.rig import Rig
from twinwatch.jobs.cli import app

ROOT = Path(__file__).parents[1]
START = datetime(2024, 3, 1)
RIG = Rig(samples=2048)
POOL = ThreadPoolExecutor(2)
CHAIN = 'graph = ["B1->B2", "B2->B3", "B3->B4"]'


def when(number, hours=1):
    return START + timedelta(hours=hours * number)


def write_blocks(folder, blocks, *, numbers=None, names=None, hours=1):
    """One CSV file for each block, named for its time."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number in range(len(blocks)) if numbers is None else numbers:
        block = blocks[number]
        frame = pd.DataFrame(block.T, columns=names or [f"B{n + 1}" for n in range(len(block))])
        paths.append(folder / f"{when(number, hours):%Y-%m-%dT%H-%M-%S}.csv")
        frame.to_csv(paths[-1], index=False, float_format="%.6g", na_rep="NaN")
    return paths


def failing(count=60, onset=45, rig=RIG, severity=1.5):
    """Blocks of a rig whose defect appears at `onset`."""
    return np.array([rig.block(n, severity=severity * (n >= onset)) for n in range(count)])


def write_site(folder, extra="", *, top="", baseline=24, archive="archive"):
    """The blocks are years old, so they count as fresh unless `extra` says otherwise."""
    path = folder / "site.toml"
    extra = extra if "stale_hours" in extra else f"stale_hours = 1e6\n{extra}"
    path.write_text(
        f'archive = "{archive}"\n{top}\n[assets.rig]\nkind = "bearings"\nsource = "data"\n'
        f"rate = 8192\nbaseline = {baseline}\n{extra}\n"
    )
    return path


def run(site, *, status=0, **options):
    """Run a site in threads, and return its worst asset's status."""
    outcome = twinwatch.run(site, executor=POOL, **options)
    assert outcome.exit_status == status, [(a.error, a.refused) for a in outcome.assets]
    return outcome.assets[0]


def results(site, asset="rig"):
    return xr.open_dataset(Path(site).parent / "archive" / asset, engine="twinwatch").load()


def analyse(folder, blocks, extra="", **options):
    """The status and the results of one run on these blocks."""
    write_blocks(folder / "data", blocks, names=options.pop("names", None))
    site = write_site(folder, extra, **options)
    return run(site), results(site)


def same(first, second):
    """Two runs' results are equal, whatever their ids."""
    xr.testing.assert_equal(first, second)
    assert first.attrs["summary"] == second.attrs["summary"]


def cli(*args):
    """A command's exit status and output."""
    result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
    return result.exit_code, result.output


@contextmanager
def webhook(answer=lambda: 200):
    """A webhook's URL on loopback, and the messages that it has accepted."""
    heard = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            heard.extend([message] * (answer() == 200))
            self.send_response(answer())
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/secret", heard
        finally:
            server.shutdown()
