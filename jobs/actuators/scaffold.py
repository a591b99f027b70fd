"""An actuator's part of a first site file."""

import re

from twinwatch.jobs.site.scaffold import Advice, Source, quoted
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.formats import columns
from twinwatch.storage.formats.contents import MOTION
from twinwatch.storage.formats.files import read_tables
from twinwatch.storage.formats.listing import Entry, list_files
from twinwatch.storage.formats.reading import REFUSALS, Reading

_HEALTHY = re.compile(r"healthy|normal|nominal|baseline|train|good", re.IGNORECASE)
_LABELS = r"labels?\.(csv|tsv|txt)"


def recognises(entry: Entry) -> bool:
    """Whether its columns are named as an actuator's. Unnamed ones could be anything."""
    try:
        table = next(read_tables(entry, Reading()))
        return not columns.assign(table, Reading(MOTION)).channels["position"].startswith("#")
    except (*REFUSALS, StopIteration):
        return False


def first_settings(source: Source, layout: Layout | None) -> Advice:
    folders = (entry.name.partition("/")[0] for entry in source.entries if "/" in entry.name)
    healthy = next(filter(_HEALTHY.match, folders), None)
    labels = [entry.name for entry in list_files(source.location, _LABELS) if not entry.member]
    questions = [
        "Fill in `motor` from the datasheet: pole pairs, back-EMF constant in V s/rad, inertia in kg m².",
        "Positions are taken as radians; set `position_unit` and `position_wrap` if not.",
    ]
    if not healthy:
        questions.append(
            "Set `healthy` to the runs that were recorded in good health; 19 or more are needed."
        )
    lines = [
        f"healthy = {quoted((healthy or 'healthy') + '/*')}  # the runs to learn from",
        *(f"labels = {quoted(f'{source.shown}/{name}')}  # only for AUC" for name in labels[:1]),
        "# motor = { pole_pairs = 0, back_emf = 0.0, inertia = 0.0 }  # needed: V s/rad and kg m²",
        '# position_unit = "deg"',
        "# position_wrap = 360.0",
    ]
    return Advice("an actuator", lines, questions)
