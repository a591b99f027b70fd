"""The ``twinwatch`` command. Each command imports what it needs late, so that help is quick."""

import functools
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Which machine is going wrong, where the trouble starts, and what would have happened otherwise.",
    epilog="Exit status: 0 done, 1 failed, 2 wrong usage or site file, 3 published but some files were refused.",
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False,
)  # fmt: skip

SiteFile = Annotated[Path, Argument(help="The site file.")]
AssetName = Annotated[str | None, Option(help="Needed if the site has several.")]
Address = Annotated[
    str | None, Option(help="A Ray cluster to use; or local, to start one even for a small job.")
]
Full = Annotated[bool, Option("--full", help="Recompute everything from the archived signals.")]
Replace = Annotated[
    bool, Option("--replace", help="Take the new version of source files that changed.")
]
SITE = Path("site.toml")


def _say(text: str, *, err: bool = False) -> None:
    """Names from users' files must not act as terminal escapes."""
    typer.echo("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text), err=err)


def _command(function: Callable[..., int | None]) -> Callable[..., None]:
    """Register a command that returns its exit status, and whose errors are messages."""

    @functools.wraps(function)
    def guarded(**options: Any) -> None:
        from twinwatch.jobs.errors import UsageError, explain

        handler, log = logging.StreamHandler(), logging.getLogger("twinwatch")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        log.handlers, log.level = [handler], logging.INFO
        try:
            code = function(**options)
        except (ValueError, OSError) as error:
            _say(f"twinwatch: {explain(error)}", err=True)
            code = 2 if isinstance(error, UsageError) else 1
        except KeyboardInterrupt:
            _say("twinwatch: interrupted; the next run carries on from here", err=True)
            code = 130
        raise typer.Exit(code or 0)

    return app.command()(guarded)


def _tell(outcome: Any) -> int:
    for asset in outcome.assets:
        _say("\n".join(asset.lines()))
    _say(f"Report: {outcome.report}")
    return outcome.exit_status


@_command
def demo(folder: Annotated[Path, Argument()] = Path("twinwatch-demo")) -> int:
    """Simulate a bearing rig and an actuator, and run them."""
    from twinwatch.jobs.site.demo import demo

    return _tell(demo(folder))


@_command
def init(
    source: Annotated[str, Argument(help="A folder, a zip or a URL.")],
    site: Annotated[Path, Option(help="The file to write.")] = SITE,
) -> None:
    """Write a site file for a folder of recordings."""
    from twinwatch.jobs.site.scaffold import init

    findings = init(source, site)
    _say(
        "\n  ".join(
            [
                f"Found {findings.found}.\nWrote {findings.path}. Before `twinwatch run`:",
                *findings.questions,
            ]
        )
    )


@_command
def run(
    site: SiteFile = SITE,
    address: Address = None,
    cpus: Annotated[
        int | None, Option(min=1, help="Cores to use, unless a cluster is given.")
    ] = None,
    full: Full = False,
    replace: Replace = False,
    base: Annotated[
        Path | None, Option(help="Where relative paths start, if not at the site file.")
    ] = None,
) -> int:
    """Ingest, fit, score, sweep, publish and write the report."""
    from twinwatch.jobs.night.run import run
    from twinwatch.jobs.site.assets import load_site

    return _tell(
        run(
            load_site(site, base=base),
            address=address,
            cpus=cpus,
            full=full,
            replace_changed=replace,
        )
    )


@_command
def status(
    site: SiteFile = SITE,
    as_json: Annotated[bool, Option("--json", help="For programs.")] = False,
    check: Annotated[
        bool,
        Option(
            "--check",
            help="Exit 1 for an alarm, an unknown asset, a missed or failed night, stale data or a silent sensor.",
        ),
    ] = False,
) -> int:
    """Show each asset's health and last run."""
    from twinwatch.jobs.night.status import status

    assets = status(site)
    if as_json:
        typer.echo(
            json.dumps(
                {
                    "assets": {
                        a.name: asdict(a)
                        | {"warnings": a.warnings, "needs_attention": a.needs_attention}
                        for a in assets
                    }
                },
                indent=1,
            )
        )
    else:
        _say("\n".join(line for asset in assets for line in asset.lines()))
    return int(check and any(asset.needs_attention for asset in assets))


@_command
def sweep(
    do: Annotated[
        list[str],
        Option(
            "--do",
            "-d",
            help="An intervention, such as 'cut B3->B1' or 'scale B4->B1 0:2:11'. Repeat it to combine them.",
        ),
    ],
    site: SiteFile = SITE,
    asset: AssetName = None,
    spectra: Annotated[bool, Option("--spectra", help="Keep each block's spectrum.")] = False,
    reference: Annotated[
        str | None, Option(help="A day to measure spectral distance from.")
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(help="Give the waveform of the block nearest this time, in place of a sweep."),
    ] = None,
    target: Annotated[
        str | None,
        Option(help="CHANNEL=RMS: say which values keep the channel under it, or closest."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="Also write a .nc file, or a folder of CSV files.")
    ] = None,
    address: Address = None,
) -> None:
    """Ask what would have happened otherwise."""
    from twinwatch.jobs.bearings import answers, replay, sweep
    from twinwatch.jobs.errors import UsageError
    from twinwatch.jobs.night import export

    goal = answers.parse_target(target) if target else None
    if at and (goal or not out):
        raise UsageError("--at needs --out, and takes no --target")
    shared: dict[str, Any] = {"asset": asset, "reference": reference, "address": address}
    results = (
        replay.replay(site, *do, times=at, **shared)
        if at
        else sweep.sweep(site, *do, spectra=spectra, **shared)
    )
    _say("\n".join(answers.describe(results, goal)))
    for path in export.save(results, out) if out else ():
        _say(f"Wrote {path}")


@_command
def export(
    site: SiteFile = SITE,
    out: Annotated[
        Path, Option("--out", "-o", help="A .nc file, or a folder for CSV files.")
    ] = Path("export"),
    asset: AssetName = None,
    run: Annotated[str | None, Option(help="An older run's id.")] = None,
    variable: Annotated[list[str] | None, Option(help="A result to write; all by default.")] = None,
) -> None:
    """Write results as tidy CSV or NetCDF."""
    from twinwatch.jobs.night.export import export

    for path in export(site, out, asset=asset, run=run, variables=variable or ()):
        _say(f"Wrote {path}")


@_command
def submit(
    site: SiteFile = SITE,
    address: Annotated[
        str | None, Option(help="The head's dashboard, such as http://127.0.0.1:8265.")
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Leave the job running.")] = False,
    full: Full = False,
    replace: Replace = False,
) -> int | None:
    """Run as a job on a Ray cluster."""
    from twinwatch.jobs.deploy.submit import submit

    job = submit(site, address=address, detach=detach, full=full, replace_changed=replace)
    if detach:
        _say(f"Submitted {job.id}; follow it with `ray job logs --follow {job.id}`")
    return job.exit_status


@_command
def schedule(
    site: SiteFile = SITE,
    kind: Annotated[str, Option(help="cron, systemd or kubernetes.")] = "cron",
    at: Annotated[str, Option(help="The time of night.")] = "04:00",
    submit_to: Annotated[
        str | None, Option(help="Submit to this Ray dashboard, rather than run.")
    ] = None,
    image: Annotated[
        str | None, Option(help="For Kubernetes, an image with twinwatch in it.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder to write to, rather than print.")] = None,
) -> None:
    """Write a crontab line, systemd timer or Kubernetes CronJob."""
    from twinwatch.jobs.deploy.schedule import schedule

    files = schedule(site, kind=kind, at=at, submit_to=submit_to, image=image)
    for name, text in files.items():
        if out:
            out.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text, encoding="utf-8")
            _say(f"Wrote {out / name}")
        else:
            sys.stdout.write(f"# {name}\n" * (len(files) > 1) + text)
