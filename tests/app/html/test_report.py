import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import tscm
from tscm.app.drawing.responses import response
from tscm.app.html import report
from tscm.inference.diagnostics.predictive import table_for

CAUSE, EFFECT = "</script><b>dose</b> & $css", "\"'><i>größe</i>"
LEVEL = "</svg><u>low</u>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    dose, high = rng.uniform(-2, 2, 500), rng.random(500) < 0.5
    size = 3 * (dose > 0.5) + 2 * high + rng.normal(0, 0.3, 500)
    names = [f"patient-{index}-x" for index in range(500)]
    return pd.DataFrame({CAUSE: dose, EFFECT: size, 7: np.where(high, "high", LEVEL), "name": names})


@pytest.fixture(scope="module")
def found(table):
    return tscm.discover(table, knowledge=tscm.Knowledge(tiers=[[CAUSE, 7], [EFFECT]]))


@pytest.fixture(scope="module")
def path(found, tmp_path_factory):
    tscm.write_report(found, path := tmp_path_factory.mktemp("report") / "page.html")
    return path


def test_names_stay_text_and_links_stay_inside(path):
    page = Page(path.read_text("utf-8"))
    tags = [tag for tag, _ in page.tags]
    assert not {"i", "u", "link", "img"} & {*tags} and tags.count("script") == 1
    assert all(
        text in page.text for text in (CAUSE, EFFECT, LEVEL, "Assumptions", "Tier 2", "looks like names")
    )
    ids = {f"#{attributes['id']}" for _, attributes in page.tags if "id" in attributes}
    assert {attributes["href"] for _, attributes in page.tags if "href" in attributes} <= ids


def test_no_row_is_embedded(path, table):
    text = path.read_text("utf-8")
    assert "patient-" not in text and len(text) < 30_000
    numbers = set(re.findall(r"\d+\.\d{3}", text))
    assert table[EFFECT].abs().map("{:.3f}".format).isin(numbers).sum() < 10


def test_a_failure_leaves_the_old_page(found, tmp_path, monkeypatch):
    (old := tmp_path / "page.html").write_text("old")
    with pytest.raises(tscm.InputError, match="Cannot write"):
        tscm.write_report(found, tmp_path / "absent" / "page.html")
    with pytest.raises(tscm.InputError, match="not a TSCM"):
        tscm.write_report(found.model, old)
    monkeypatch.setattr(report, "response", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tscm.write_report(found, old)
    assert old.read_text() == "old" and list(tmp_path.iterdir()) == [old]


def test_a_graph_with_no_edge_has_a_report(table, tmp_path):
    tscm.write_report(tscm.discover(table[[7, "name"]], preset="fast"), tmp_path / "page.html")
    assert "No edge was found." in (tmp_path / "page.html").read_text("utf-8")


def test_a_response_is_the_mean_over_the_other_causes(found, table):
    points, series, _ = response(found.model, CAUSE, EFFECT, table_for(found.model, table))
    np.testing.assert_allclose(series["mean"], 3 * (points > 0.5) + 1, atol=0.3)
    levels, series, _ = response(found.model, 7, EFFECT, found.table)
    means = dict(zip(levels, series["mean"], strict=True))
    assert means["high"] - means[LEVEL] == pytest.approx(2, abs=0.1)


def test_results_and_models_show_themselves_in_a_notebook(found, table):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    stable = tscm.stability(table, preset="fast", resamples=2, workers=1)
    for subject in (found, found.model, stable, tscm.check_model(found.model, table)):
        page = Page(formatter.format(subject)[0]["text/html"])
        tags = {tag for tag, _ in page.tags}
        assert CAUSE in page.text and "table" in tags and not {"script", "i", "u"} & tags
        assert ("svg" in tags) != isinstance(subject, tscm.Check)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser, path):
    tab, events = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "request"):
        tab.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    tab.goto(path.as_uri())
    yield tab
    tab.close()
    assert events == [path.as_uri()]


def details(tab):
    return tab.inner_text("#details")


def test_clicks_open_a_node_and_an_edge(tab):
    assert details(tab).startswith("Click a variable")
    tab.click("#graph a[href='#v1']")
    assert details(tab).startswith(f"{EFFECT} continuous") and "Held out" in details(tab)
    tab.click("#graph a[href='#v0-v1'] polygon")
    assert details(tab).startswith(f"{CAUSE} → {EFFECT} given") and "Strength" in details(tab)
    tab.wait_for_selector("#graph a[href='#v0-v1'][aria-current]")
    tab.go_back()
    assert details(tab).startswith(f"{EFFECT} continuous")


def test_the_keyboard_reaches_every_node_and_edge(tab, found):
    opened = set()
    for _ in range(len(found.graph) + len(found.graph.edges)):
        tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")
        opened.add(details(tab).splitlines()[0])
        assert tab.evaluate("document.activeElement.matches('#details section')")
        tab.keyboard.press("Escape")
    assert len(opened) == 6 and "name set aside" in opened
    tab.keyboard.press("Escape")
    assert details(tab).startswith("Click a variable")


def test_a_phone_needs_no_sideways_scroll(tab):
    tab.set_viewport_size({"width": 380, "height": 700})
    tab.click("#graph a[href='#v1']")
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
