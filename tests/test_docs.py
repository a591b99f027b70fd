"""The manual's commands and snippets work, and it names every key, result and function."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import twinwatch
from tests.support import ROOT
from twinwatch.jobs.cli import app
from twinwatch.jobs.kinds import KINDS
from twinwatch.jobs.site import settings
from twinwatch.jobs.site.assets import load_site
from twinwatch.storage.archive import schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)


def fenced(text, *languages):
    return [
        (kind, body)
        for kind, body in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text)
        if kind in languages
    ]


def follow(page, folder):
    """Run a page's commands and Python in order, as a reader would."""
    steps = ["import subprocess"]
    for kind, body in fenced((ROOT / "docs" / page).read_text(), "sh", "python"):
        script = f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n{body}"
        steps.append(
            body if kind == "python" else f"subprocess.run(['sh', '-ec', {script!r}], check=True)"
        )
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(steps)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_tutorial(data, tmp_path):
    (tmp_path / "2nd_test").symlink_to(data / "ims/2nd_test")
    [(_, promised)] = fenced((ROOT / "docs/tutorial.md").read_text(), "text")
    assert promised in follow("tutorial.md", tmp_path)


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize(
    ("page", "made"),
    [("results.md", "tables/time-channel.csv"), ("clusters.md", "units/twinwatch.timer")],
)
def test_pages_on_the_demo(demo, tmp_path, page, made):
    follow(page, shutil.copytree(demo, tmp_path / "demo"))
    assert (tmp_path / "demo" / made).exists()


def test_site_files_load(tmp_path):
    for _, body in fenced(MANUAL, "toml"):
        (tmp_path / "site.toml").write_text(body)
        assert load_site(tmp_path).assets


def test_commands_and_links_exist():
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?m)(?:^|`)twinwatch ([a-z]+)( --[^`\n]*|(?=`)|$)", MANUAL):
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options
    for page in PAGES:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), target


def test_nothing_public_is_undocumented():
    keys = [
        key
        for model in (settings.SiteFile, *(kind.settings for kind in KINDS.values()))
        for key in model.model_fields
    ]
    results = [*schema.BEARINGS, *schema.ACTUATOR]
    axes = {
        dim
        for table in (schema.BEARINGS, schema.ACTUATOR)
        for each in table.values()
        for dim in each.dims.split()
    }
    assert not [
        name
        for name in {*keys, *results, *dir(twinwatch)} - axes
        if not re.search(rf"\b{name}\b", MANUAL)
    ]
