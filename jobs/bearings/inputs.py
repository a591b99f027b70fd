"""What can be said of a bearings asset's night before it begins."""

from twinwatch.jobs.bearings.settings import Bearings
from twinwatch.jobs.ingest.intake import Intake
from twinwatch.jobs.night.analysis import SideInputs
from twinwatch.jobs.site.assets import Asset
from twinwatch.storage.archive.signals import Signals

_NIGHT = 0.2  # s
_FILE = 1.5e-3  # s
_SAMPLE = 1e-7  # s, with few terms; it doubles at `_TERMS`
_TERMS = 40  # channels times lags of the twin
_BYTES = 6  # of a sample in a text file


def seconds_of_work(asset: Asset[Bearings], intake: Intake, *, anew: bool) -> float:
    """Roughly, on one core. If the archived blocks are to be analysed `anew`, they count as new ones do."""
    channels, files = len(intake.layout.channels), len(intake.todo)
    block = channels * intake.layout.samples
    size = sum(recording.entry.size for recording in intake.todo if not recording.held)
    archived = len(intake.seen.blocks) * anew
    samples = max(size / _BYTES, files * block) + archived * block
    terms = channels * (asset.settings.order + 1)
    return _NIGHT + _FILE * (files + archived) + samples * _SAMPLE * (1 + terms / _TERMS)


def side_inputs(asset: Asset[Bearings], seen: Signals) -> SideInputs:
    return SideInputs()
