"""What can be said of an actuator's night before it begins."""

from fnmatch import fnmatch

from twinwatch.jobs.actuators.labels import read_labels
from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.ingest.intake import Intake
from twinwatch.jobs.night.analysis import SideInputs
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.folder import redact
from twinwatch.storage.formats.files import run_name

_NIGHT = 1.0  # s
_TRAINING = 8.0  # s, for a method and a fold; threads cannot share it
_RUN = 0.05  # s, for a method


def seconds_of_work(asset: Asset[Actuator], intake: Intake, *, anew: bool) -> float:
    """Roughly, on one core. Models are trained again if all is analysed `anew`, or healthy runs came."""
    settings = asset.settings
    trains = anew or any(
        fnmatch(run_name(each.entry.name), settings.healthy) for each in intake.todo
    )
    runs = len(intake.todo) + trains * len(intake.seen.blocks)
    return _NIGHT + len(settings.methods) * (trains * _TRAINING * settings.folds + _RUN * runs)


def side_inputs(asset: Asset[Actuator], seen: Signals) -> SideInputs:
    labels = read_labels(asset.settings, seen)
    name = redact(asset.settings.labels or "").rpartition("/")[2]
    return SideInputs(labels, {name: labels.refused} if labels.refused else {})
