"""An actuator's labels, which are used for AUC and nothing else."""

from dataclasses import dataclass, field

from fsspec.core import url_to_fs

from jobs import simulations
from jobs.errors import explain
from jobs.settings import Actuator
from storage.readers.files import run_name
from storage.readers.labels import parse_labels
from storage.signals import Signals


@dataclass(frozen=True)
class Labels:
    """Each run's fault and severity; the labels that name no run; and why the file is refused, if it is."""

    of: dict[str, tuple[str, float]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    refused: str = ""


def read_labels(settings: object, seen: Signals) -> Labels:
    """A bad file costs the AUC, never the alarms."""
    if not isinstance(settings, Actuator):
        return Labels()
    if not settings.labels:
        return Labels(simulations.labels(settings.simulation) if settings.simulation else {})
    try:
        fs, path = url_to_fs(settings.labels)
        runs = sorted({run_name(source) for source in seen.blocks["source"]})
        return Labels(*parse_labels(fs.cat_file(path).decode(settings.encoding), runs))
    except UnicodeError:
        return Labels(refused=f"it is not {settings.encoding} text; save it so, or set `encoding`")
    except (ValueError, OSError) as error:
        return Labels(refused=explain(error))
