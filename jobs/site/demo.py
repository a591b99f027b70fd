"""A site with a simulated bearing rig and a simulated actuator."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from twinwatch.jobs.errors import UsageError
from twinwatch.jobs.night.run import Outcome, run
from twinwatch.jobs.site.assets import SitePath

_TITLE = "# twinwatch's demo: both assets are simulated.\n"
_SITE = """archive = "archive"

[assets.rig]
kind = "bearings"
simulation = {{ days = 6, channels = 4, faulty = 2, defect = "outer race", onset_day = 3 }}
start = {rig:%Y-%m-%d}
graph = ["B1->B2", "B2->B3", "B3->B4"]  # a DAG, so what-ifs are causal
limit = {{ B2 = 0.15 }}  # g

[assets.aileron]
kind = "actuator"
start = {aileron:%Y-%m-%d}
methods = ["anchored", "pilstm"]
folds = 2

[assets.aileron.simulation]
healthy = 24
seconds = 20
gentle = true
tests = [
  {{ runs = 8 }},
  {{ runs = 8, fault = "dry_friction", severity = 0.2 }},
  {{ runs = 8, fault = "dry_friction", severity = 0.5 }},
]
"""


def demo(folder: SitePath = "twinwatch-demo", **options: Any) -> Outcome:
    """Write the demo's site file, unless it is there already, and run it. Options are those of `run`."""
    path, today = Path(folder, "site.toml"), datetime.now(UTC)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            _TITLE + _SITE.format(rig=today - timedelta(days=6), aileron=today - timedelta(days=2)),
            encoding="utf-8",
        )
    elif not path.read_text(encoding="utf-8").startswith(_TITLE):
        raise UsageError(f"{path} is not the demo's; name another folder")
    return run(path, **options)
