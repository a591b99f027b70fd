"""An actuator's labels, which are used for AUC and nothing else."""

from dataclasses import dataclass, field

from fsspec.core import url_to_fs

from twinwatch.jobs.actuators import simulation
from twinwatch.jobs.actuators.settings import Actuator
from twinwatch.jobs.errors import explain
from twinwatch.storage.archive.signals import Signals
from twinwatch.storage.formats.files import run_name
from twinwatch.storage.formats.labels import parse_labels


@dataclass(frozen=True)
class Labels:
    """Each run's fault and severity; the labels that name no run; and why the file is refused, if it is."""

    of: dict[str, tuple[str, float]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    refused: str = ""


def read_labels(settings: Actuator, seen: Signals) -> Labels:
    """A bad file costs the AUC, never the alarms."""
    if not settings.labels:
        return Labels(simulation.labels(settings.simulation) if settings.simulation else {})
    try:
        fs, path = url_to_fs(settings.labels)
        runs = sorted({run_name(source) for source in seen.blocks["source"]})
        return Labels(*parse_labels(fs.cat_file(path).decode(settings.encoding), runs))
    except UnicodeError:
        return Labels(refused=f"it is not {settings.encoding} text; save it so, or set `encoding`")
    except (ValueError, OSError) as error:
        return Labels(refused=explain(error))
