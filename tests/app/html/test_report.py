import re
import shlex
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import tscm
from tscm.app.html import findings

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
    tscm.write_report(found, path := tmp_path_factory.mktemp("report") / "page.html", title=LEVEL)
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
    assert "patient-" not in text and len(text) < 60_000
    numbers = set(re.findall(r"\d+\.\d{3}", text))
    assert table[EFFECT].abs().map("{:.3f}".format).isin(numbers).sum() < 10


def test_a_failure_leaves_the_old_page(found, tmp_path, monkeypatch):
    (old := tmp_path / "page.html").write_text("old")
    with pytest.raises(tscm.InputError, match="Cannot write"):
        tscm.write_report(found, tmp_path / "absent" / "page.html")
    with pytest.raises(tscm.InputError, match="not a TSCM"):
        tscm.write_report(found.model, old)
    monkeypatch.setattr(findings, "response", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tscm.write_report(found, old)
    assert old.read_text() == "old" and list(tmp_path.iterdir()) == [old]


def test_a_graph_with_no_edge_has_a_report(table, tmp_path):
    tscm.write_report(tscm.discover(table[[7, "name"]], preset="fast"), tmp_path / "page.html")
    assert "No edge was found." in (tmp_path / "page.html").read_text("utf-8")


def test_a_confounded_pair_has_no_size(found, tmp_path):
    graph = found.graph.copy()
    graph.edges[CAUSE, EFFECT].update(direction="confounded", confidence=0.1)
    graph.edges[7, EFFECT].update(direction="uncertain", confidence=0.62)
    doubtful = replace(found, graph=graph)
    pair, cause = sorted(findings.Findings(doubtful).arrows, key=lambda arrow: arrow.cause == 7)
    assert pair.size is None and cause.size is not None and cause.held == []
    tscm.write_report(doubtful, tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text("utf-8")).text
    assert f"{CAUSE} ↔ {EFFECT}" in text and "uncertain, 62%" in text


def test_a_series_is_told_in_its_own_times_and_its_past_is_no_problem(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=300)
    x = signal.lfilter([1], [1, -1.3, 0.5], rng.normal(size=300))
    rows = {"day": days, "x": x, "y": x + np.arange(300) / 30 + rng.normal(size=300)}
    found = tscm.discover(rows, time="day", lags=2)
    tscm.write_report(found, tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert "298 rows whose past is known, and 2 variables" in page.text and "It is x, 2 steps" in page.text
    assert "when day is one month later" in page.text and "noises of 'x[t-" not in page.text
    assert "--forbid 'x[t]' y --forbid 'y[t]' x" in [own.get("data-flags") for _, own in page.tags]


def test_results_and_models_show_themselves_in_a_notebook(found, table):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    stable = tscm.stability(table, preset="fast", resamples=2, workers=1)
    for subject in (found, found.model, stable, tscm.check_model(found.model, table)):
        page = Page(formatter.format(subject)[0]["text/html"])
        tags = {tag for tag, _ in page.tags}
        assert CAUSE in page.text and "table" in tags and not {"script", "i", "u"} & tags
        assert ("svg" in tags) != isinstance(subject, tscm.Check)


def test_a_notebook_shows_a_model_exactly_and_never_runs_it():
    def broken(x):
        raise NotImplementedError

    rare = tscm.Split("x", 4.25, 0.0, 0.125)  # no sample would show so rare and small a step
    model = tscm.TSCM({"x": tscm.Continuous(), "y": tscm.Continuous(rare), "z": tscm.Continuous(broken)})
    text = Page(model._repr_html_()).text
    assert "x > 4.25" in text and "0.125" in text


def report_of(found, folder, **attributes):
    """The page of a result whose arrows all have some attributes."""
    graph = found.graph.copy()
    for *_, own in graph.edges(data=True):
        own.update(attributes)
    tscm.write_report(replace(found, graph=graph), folder / "page.html")
    return (folder / "page.html").read_text("utf-8")


def test_support_against_the_likelihood_is_not_put_down_to_it(found, tmp_path):
    page = report_of(found, tmp_path, direction="supported", evidence=-1.5)
    assert (
        "It is supported: the reverse fits at least as well" in page and "1.5 standard errors better" in page
    )
    assert "It is supported: the data favour" not in page


@pytest.mark.parametrize(
    ("columns", "tiers", "first"),
    [
        ("ill x y", (), "ill"),
        ("x y ill", (), "ill"),
        ("x ill y", (), "y"),
        ("x ill y", [["x"], ["y"], ["ill"]], "ill"),
    ],
)
def test_the_summary_opens_on_the_likely_outcome(columns, tiers, first, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 300)
    table = pd.DataFrame({"x": x, "ill": x + rng.normal(size=300) > 0, "y": x + rng.uniform(-1, 1, 300)})
    known = tscm.Knowledge(tiers=tiers, required=[("x", "ill"), ("x", "y")])
    found = tscm.discover(table[columns.split()], knowledge=known, preset="fast")
    assert re.search(r"Causes of (ill|y)", Page(report_of(found, tmp_path)).text)[1] == first


def test_an_outcome_without_causes_shows_the_arrows_that_may_point_into_it(table, tmp_path):
    table = pd.DataFrame({"ill": table[7] == "high", "size": table[EFFECT]})
    found = tscm.discover(table, knowledge=tscm.Knowledge(required=[("ill", "size")]), preset="fast")
    text = Page(report_of(replace(found, knowledge=None), tmp_path, direction="uncertain")).text
    assert text.index("these arrows from ill are uncertain") < text.index("Causes of size")


DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def tab(browser, path):
    tab, events = browser.new_page(offline=True, viewport=DESKTOP), []
    for event in ("console", "pageerror", "request"):
        tab.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    tab.goto(path.as_uri())
    yield tab
    tab.close()
    assert events == [path.as_uri()]


def details(tab):
    return tab.inner_text("#details section:target")


def in_view(tab, selector):
    """Whether an element is what the reader sees at its own place on the screen."""
    return tab.locator(selector).evaluate(
        """(element) => {
            const box = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
        }"""
    )


def test_a_variable_opens_on_its_causes_and_their_sizes(tab, table):
    assert tab.title().startswith(LEVEL) and tab.is_visible("#summary")
    tab.click("#graph a[href='#v1']")
    assert details(tab).startswith(f"{EFFECT} continuous\nIts causes") and "nats" not in details(tab)
    entry = tab.locator("section:target .causes li", has_text="when 7 is")
    size, low, high = map(float, re.findall(r"[-+]\d\.\d+", entry.locator(".size").inner_text()))
    assert low < size < high and abs(size) == pytest.approx(2, abs=0.15)
    assert f"high {table[EFFECT][table[7] == 'high'].mean():.2f}" in entry.inner_text()
    tab.click("#graph a[href='#v0-v1'] polygon")
    tab.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    assert tab.evaluate("scrollY") == 0
    assert details(tab).startswith(f"{CAUSE} → {EFFECT} given")
    tab.wait_for_selector("#graph a[href='#v0-v1'][aria-current]")
    tab.go_back()
    assert details(tab).startswith(f"{EFFECT} continuous")


def test_a_chart_has_the_values_of_the_model_and_of_the_table(tab, found, table):
    tab.click("#summary a[href='#v0-v1']")
    lines = [line.split("\t") for line in tab.locator("section:target tbody tr").all_inner_texts()]
    cuts = [float(line[0].split()[0]) for line in lines[1:]]
    groups = np.searchsorted(cuts, table[CAUSE], "right")
    counts, observed, expected = np.array([line[1:4] for line in lines], float).T
    predicted = pd.Series(np.asarray(found.model.predict(table, EFFECT)))
    np.testing.assert_array_equal(counts, np.bincount(groups))
    np.testing.assert_allclose(observed, table[EFFECT].groupby(groups).mean(), atol=0.006)
    np.testing.assert_allclose(expected, predicted.groupby(groups).mean(), atol=0.03)

    # The picture is read as a person would: against the labels of its grid lines.
    curve = tab.locator("section:target .curve")
    ticks = [float(text) for text in curve.locator("[text-anchor=end]").all_text_contents()]
    heights = curve.locator(".rule").evaluate_all("lines => lines.map((line) => line.y1.baseVal.value)")
    points = curve.locator("polyline").evaluate("line => Array.from(line.points, (point) => point.y)")
    np.testing.assert_allclose(np.interp(points, heights[::-1], ticks[::-1]), expected, atol=0.02)


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_what_is_opened_is_in_view_and_there_is_a_way_back(tab, screen):
    tab.set_viewport_size(screen)
    for link in ("#graph a[href='#v1']", "#summary a[href='#v0-v1']", "#more a[href='#v3']"):
        tab.click(link)
        assert in_view(tab, "section:target h2") and in_view(tab, "#back")
        assert tab.evaluate("[document.body, details].every((x) => x.scrollWidth <= x.clientWidth)")
        tab.click("#back")
        assert in_view(tab, link)
    tab.click("#graph a[href='#v0']")
    tab.click("section:target .effects a")
    assert in_view(tab, "section:target h2")


def test_the_keyboard_reaches_every_node_and_edge(tab, found):
    opened = set()
    tab.focus("nav li:last-child a")
    for _ in range(len(found.graph) + len(found.graph.edges)):
        tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")
        opened.add(details(tab).splitlines()[0])
        assert tab.evaluate("document.activeElement.matches('#details section')")
        tab.keyboard.press("Escape")
    assert len(opened) == 6 and "name set aside" in opened and tab.is_visible("#summary")


def test_the_search_box_finds_a_variable(tab):
    tab.fill("#search", "nothing")
    assert tab.is_visible("#no-match")
    tab.fill("#search", "GRO")
    assert tab.locator("nav a:visible").all_inner_texts() == [EFFECT]
    tab.keyboard.press("Enter")
    assert details(tab).startswith(EFFECT)


def test_marks_become_flags_and_knowledge(tab):
    for edge, choice in [("v0-v1", 1), ("v2-v1", -1)]:
        tab.click(f"#summary a[href='#{edge}']")
        tab.locator("section:target input").nth(choice).check()
        tab.keyboard.press("Escape")
    flags = " ".join(shlex.split(tab.text_content("#flags")))
    assert f"--require {CAUSE} {EFFECT}" in flags and f"--forbid 7 {EFFECT} --forbid {EFFECT} 7" in flags
    required, forbidden = [(CAUSE, EFFECT)], [(7, EFFECT), (EFFECT, 7)]
    assert tab.text_content("#python") == f"tscm.Knowledge(required={required}, forbidden={forbidden})"
    tab.click("[data-copies=flags]")
    tab.wait_for_selector("button:text-matches('Copied|Selected')")


def test_the_dark_theme_stays_off_paper_where_the_summary_comes_first(tab):
    def brightness():
        colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    tab.emulate_media(color_scheme="dark")
    assert brightness() < 60
    tab.emulate_media(media="print")
    assert brightness() == 255 and not tab.locator("#details section:visible").count()
    assert tab.locator("#summary").bounding_box()["y"] < tab.locator("figure").bounding_box()["y"]
    assert 1 <= len(re.findall(rb"/Type /Page\b", tab.pdf())) <= 2
