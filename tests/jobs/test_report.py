import os
import shutil

import numpy as np
import plotly.graph_objects as go
import pytest

import twinwatch
from tests.support import analyse, failing, results, run
from twinwatch.jobs.report.style import extremes

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture
def page():
    """A browser page that records errors and any use of the network."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI must install a browser"
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, trouble = browser.new_page(offline=True, viewport={"width": 1280, "height": 6000}), []
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith("http") and trouble.append(request.url),
        )
        yield page
        browser.close()
    assert not trouble


def show(page, folder):
    page.goto((folder / "archive/report.html").as_uri())
    page.wait_for_function(
        "[...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.main-svg'))"
    )


def test_the_demos_report_works_offline_and_its_slider_moves(page, demo):
    show(page, demo)
    assert "2 of 2 in alarm" in page.inner_text("h1") and page.locator(".plot").count() == 15
    twin = page.locator(".plot", has=page.locator(".slider-container"))
    before, rail = (
        twin.evaluate("plot => plot.layout.annotations"),
        twin.locator(".slider-rail-touch-rect").bounding_box(),
    )
    page.mouse.click(rail["x"] + 5, rail["y"] + rail["height"] / 2)
    page.wait_for_function("plot => plot.layout.sliders[0].active === 0", arg=twin.element_handle())
    assert twin.evaluate("plot => plot.layout.annotations") != before and page.is_hidden("#old")


def test_names_that_hold_html_show_as_text_and_an_old_report_says_so(page, tmp_path):
    channel, asset = "<b onclick=x>B1</b> &amp; co", "</script><i>x</i>"
    analyse(tmp_path, failing(), names=[channel, "B2", "B3", "B4"])
    site = tmp_path / "site.toml"
    site.write_text(site.read_text().replace("assets.rig", f'assets."{asset}"'))
    (tmp_path / "data/<img src=x onerror=fail()>.csv").write_text("")
    run(site, status=3)
    page.clock.set_fixed_time("2100-01-01")
    show(page, tmp_path)
    assert page.inner_text("#fleet a") == asset and "<img src=x" in page.inner_text("#fleet")
    assert channel in page.locator(".legendtext").all_text_contents()
    assert any(channel in caption for caption in page.locator("figcaption").all_inner_texts())
    assert not page.locator("main img, main i").count() and page.is_visible("#old")


@pytest.mark.parametrize("name", [name for name in dir(twinwatch) if name.startswith("plot_")])
def test_each_plot_is_a_public_function(demo, name):
    plot = getattr(twinwatch, name)
    figure = plot(
        results(demo / "site.toml", "aileron" if "actuators" in plot.__module__ else "rig")
    )
    assert (
        isinstance(figure, go.Figure)
        and figure.data
        and (name == "plot_twin" or figure.layout.xaxis.title.text)
    )


def test_thinning_hides_no_spike():
    values = np.random.default_rng(0).normal(size=100_000)
    values[[5, 50_001, 99_999]], values[200:900] = 50, np.nan
    kept = extremes(values, 1000)
    assert kept.size <= 1000 and {5, 50_001, 99_999} <= set(kept.tolist())
