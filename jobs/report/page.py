"""Write the morning report: one file that works offline."""

from importlib import resources

import jinja2

from twinwatch import __version__
from twinwatch.jobs.compute.progress import log
from twinwatch.jobs.errors import explain
from twinwatch.jobs.night.status import MISSED_HOURS, Status
from twinwatch.jobs.report.figures import saved_figures
from twinwatch.jobs.site.assets import Site
from twinwatch.jobs.words import clock, now

REPORT = "report.html"


def _part(site: Site, asset: Status) -> dict[str, object]:
    try:
        return saved_figures(site.assets[asset.name].folder, asset.run_id) if asset.run_id else {}
    except Exception as error:  # one asset's damaged run must not cost the others their report
        log.warning("%s: its plots could not be drawn: %s", asset.name, explain(error))
        return {}


def write_report(site: Site, statuses: list[Status]) -> str:
    """Write the report of these assets, in their order, and return where it is."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("twinwatch.jobs.report", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["clock"] = lambda time: clock(time, site.file.timezone)
    page = templates.get_template("page.html").render(
        assets=[(status, _part(site, status)) for status in statuses], statuses=statuses, written=now(),
        timezone=site.file.timezone, version=__version__, missed_hours=MISSED_HOURS,
        plotly=(resources.files("plotly") / "package_data/plotly.min.js").read_text(encoding="utf-8"),
    )  # fmt: skip
    site.archive.write(REPORT, page.encode(errors="replace"))
    return site.archive.at(REPORT)
