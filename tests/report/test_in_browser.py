"""The page in real Chromium, opened from a file."""

import functools
from contextlib import ExitStack

import pytest

from repro.model.backlog import Row
from repro.report.backlog import render_backlog
from repro.report.html import render
from repro.report.page import render_page
from tests.support import runs
from tests.support.browser import LAPTOP, PHONE, chromium, visit

pytestmark = pytest.mark.browser

HOSTILE = "</title></style></pre></svg>\"'><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}" + "W" * 90
BUILDERS = {
    "four_cases": runs.four_cases,
    "on_three_cards": runs.on_three_cards,
    "bisected": runs.bisected,
    "hostile": lambda: runs.troubled(HOSTILE),
    "crowded": lambda: runs.crowded(1, 700, 0),
}
LEAST_CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.03928 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = element => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main *:not(svg, svg *)")].map(element => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def opened(browser, tmp_path_factory):
    """Gives a run's page, on a laptop. Loading is the slow part, so tests share each page."""
    with ExitStack() as visits:

        @functools.cache
        def load(name):
            path = tmp_path_factory.mktemp(name) / "index.html"
            path.write_text(render_page(*BUILDERS[name](), log_tail=lambda trial: HOSTILE), encoding="utf-8")
            return visits.enter_context(visit(browser, path))

        def show(name):
            load(name).page.set_viewport_size(LAPTOP)
            return load(name)

        yield show


def bottom(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize("name", BUILDERS)
def test_it_asks_for_nothing_and_fits_every_width(opened, name):
    seen = opened(name)
    seen.unfold()
    for width in (375,) if name == "crowded" else (320, 375, 800, 1440):
        seen.page.set_viewport_size({"width": width, "height": 700})
        assert seen.overflow == 0, width
    assert seen.requests == [seen.page.url]
    assert seen.errors == []


def test_the_first_screen_answers_for_every_scenario(opened):
    seen = opened("four_cases")
    assert bottom(seen.page.locator("#answers")) < LAPTOP["height"]
    answers = seen.page.locator(".answer").all_inner_texts()
    assert len(answers) == 4
    for answer in answers:
        assert "Reporter’s set-up: not run" in answer
        assert "Reproduced stand-in" in answer
        assert "Caused by" in answer
    assert "All-reduce the master gradients." in answers[1]
    assert seen.page.inner_text("#lead").count("It needs a GPU") == 1

    seen.page.set_viewport_size(PHONE)
    assert bottom(seen.page.locator(".glance")) < PHONE["height"]
    assert seen.page.inner_text(".glance").count("Reproduced stand-in Caused by") == 4


def test_no_verdict_on_a_stand_in_is_shown_without_its_label(opened):
    seen = opened("four_cases")
    decided = ":is(.verdict.reproduced, .verdict.not_reproduced):not(.legend *, .causes *)"
    assert seen.page.locator(decided).count() == seen.page.locator(f"{decided} + .stand-in").count() > 20
    assert seen.page.locator(".causes").count() == seen.page.locator(".causes h4 .stand-in").count() == 3


def test_hostile_text_stays_text(opened):
    seen = opened("hostile")
    assert seen.page.locator("script, img").count() == 0
    assert seen.page.inner_text("h1") == seen.page.inner_text(".failure pre") == HOSTILE
    assert seen.page.inner_text(".command") == f"repro run {HOSTILE}"


def test_the_policy_stops_a_script_that_did_get_in(browser, tmp_path):
    path = tmp_path / "index.html"
    page = render("base.html")
    path.write_text(page.replace("<main>", "<script>document.title = 'ran'</script><main>"), encoding="utf-8")
    with visit(browser, path) as seen:
        assert seen.page.title() != "ran"
        assert "Content Security Policy" in seen.errors[0]


def test_it_reads_in_the_light_and_in_the_dark(opened):
    seen = opened("hostile")
    backgrounds = set()
    for scheme in ("light", "dark"):
        seen.page.emulate_media(color_scheme=scheme)
        assert seen.page.evaluate(LEAST_CONTRAST) >= 4.5, scheme
        backgrounds.add(seen.page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_verdicts_and_curves_differ_without_colour(opened):
    seen = opened("four_cases")
    labels = seen.page.locator(".legend .verdict")
    signs = labels.evaluate_all("all => all.map(label => getComputedStyle(label, '::before').content)")
    assert len(set(signs)) == len(set(labels.all_inner_texts())) == 4
    traces = seen.page.locator("polyline.trace")
    assert len(set(traces.evaluate_all("all => all.map(line => getComputedStyle(line).strokeDasharray)"))) == 2


def test_a_backlog_fits_a_phone(browser, tmp_path):
    row = Row(source="issues/" + "W" * 90, name="a", title="A long title " * 9, verdict="not_run", reason="No code.")
    (tmp_path / "index.html").write_text(render_backlog([row]))
    with visit(browser, tmp_path / "index.html", viewport=PHONE) as seen:
        assert (seen.errors, seen.overflow, seen.hidden_width) == ([], 0, 0)
