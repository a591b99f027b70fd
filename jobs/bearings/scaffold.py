"""A bearings asset's part of a first site file."""

from twinwatch.jobs.site.scaffold import Advice, Source
from twinwatch.storage.archive.samples import Layout
from twinwatch.storage.formats.listing import Entry
from twinwatch.storage.formats.registry import FORMATS


def recognises(entry: Entry) -> bool:
    """Any table of numbers may be vibration."""
    return True


def first_settings(source: Source, layout: Layout | None) -> Advice:
    lines = [
        "# baseline = { start = 2024-03-01, end = 2024-03-03 }  # a healthy period; the first recordings if not set",
        "# limit = 0.5  # the RMS that means danger, and is forecast",
        '# machine_class = "medium rigid"  # for the zones of ISO 20816-3',
    ]
    questions = ["The first recordings are taken as healthy; set `baseline` if they were not."]
    if layout and not all(layout.units):
        lines.append('# unit = "g"  # for channels whose header names none')
        questions.append("Set `unit` to have velocity measured against ISO 20816-3.")
    if not FORMATS[source.format].bearing:
        lines += [
            "# shaft_rpm = 1500",
            "# geometry = { rollers = 9, roller_diameter = 7.9, pitch_diameter = 38.5, contact_angle = 0 }",
        ]
        questions.append("Set `shaft_rpm` and `geometry` to have defects named.")
    if FORMATS[source.format].elapsed:
        questions.append(
            "These files have no date; set `start`, or they are put on 1 January 1970."
        )
    return Advice("bearings", lines, questions)
