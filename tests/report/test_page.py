"""The page, in Chromium."""

import contextlib

import pytest
from playwright.sync_api import sync_playwright

import postmortem
from postmortem.api.render import RedactedReport
from tests.report import made_up
from tests.samples.make import FOLDER
from tests.support.runtimes import program

CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => channels(colour).slice(0, 3)
    .map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const ground = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  return [...document.querySelectorAll("body :not(svg *, script)")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()))
    .map((node) => light(getComputedStyle(node).color) / light(ground(node)))
    .reduce((least, ratio) => Math.min(least, Math.max(ratio, 1 / ratio)), 21);
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a diagnosis as a page, and afterwards holds it to no error and no request."""
    path = tmp_path / "report.html"
    noise = []
    with contextlib.ExitStack() as pages:

        def open_page(diagnosis, **options):
            RedactedReport(diagnosis).save(path)
            page = pages.enter_context(browser.new_page(**{"viewport": {"width": 1280, "height": 720}, **options}))
            page.on("console", lambda message: noise.append(message.text))
            page.on("pageerror", lambda error: noise.append(str(error)))
            page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
            page.goto(path.as_uri())
            return page

        yield open_page
    assert noise == []


@pytest.mark.parametrize("size", [8, 16_384])
def test_the_first_screen_has_the_verdict_with_scripts_off(opened, size):
    page = opened(made_up.hung_pod(size), java_script_enabled=False)
    for selector, text in [
        ("h1", "Core 5 never reached"),
        (".confidence", "High"),
        (".who", "Core 5"),
        (".here", "receipts.get()"),
        (".steps li", "Find out why"),
    ]:
        element = page.locator(selector).first
        assert text in element.inner_text()
        assert element.bounding_box()["y"] < 600
    assert page.locator(".cell.culprit").inner_text().split() == ["CULPRIT", "5", "waiting"]
    assert page.locator(".wide .node.culprit .label").text_content() == "core 5"
    assert "1 BEHIND" in page.locator(".behind").inner_text()
    assert not page.locator("#search").is_visible()


def test_the_ring_in_a_large_map_is_around_the_culprits_mark(opened):
    page = opened(made_up.hung_pod(2048, 8, 1500))
    ring, mark = (page.locator(name).bounding_box() for name in (".ring .halo", ".field .shape.culprit"))
    for start, length in (("x", "width"), ("y", "height")):
        assert ring[start] + ring[length] / 2 == pytest.approx(mark[start] + mark[length] / 2, abs=1)
    assert page.locator(".ring text").text_content() == "culprit: core 1500"


def test_the_stacks_part_below_what_they_share(opened):
    compare = opened(made_up.hung_pod()).locator(".compare").first
    shared, culprit, others = (element.inner_text() for element in compare.locator(".shared, .side").all())
    assert "main" in shared
    assert "pjrt.py" not in shared
    assert "publish" in culprit
    assert "all_reduce" in others
    assert "main" not in culprit + others


def test_the_keyboard_reaches_the_search_which_opens_what_is_folded(opened):
    page = opened(made_up.hung_pod())
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.url.endswith("#pod")
    frame = page.locator(".tree .frame", has_text="sem_wait")
    assert not frame.is_visible()
    page.keyboard.type("/SEM_w")
    assert frame.is_visible()
    assert page.locator("#found").inner_text() == "1 matching frame"
    page.locator("#search").fill("")
    assert not frame.is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_can_be_read_and_paper_is_light(opened, scheme):
    page = opened(made_up.out_of_memory(), color_scheme=scheme)
    assert page.evaluate(CONTRAST) >= 4.5
    background = "getComputedStyle(document.body).backgroundColor"
    assert (page.evaluate(background) == "rgb(20, 22, 26)") == (scheme == "dark")
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    assert page.locator(".evidence pre").is_visible()


def test_a_death_by_memory_shows_as_a_curve_that_meets_the_limit(opened):
    page = opened(made_up.out_of_memory())
    assert page.locator(".curve.culprit text").text_content() == "core 5: 23.5 GiB"
    end, limit = (page.locator(name).bounding_box() for name in (".curve.sum circle", ".limit path"))
    assert abs(end["y"] - limit["y"]) < 10
    assert "Killed process 4005" in page.locator(".timeline .first").inner_text()


def test_markup_from_the_job_stays_text_and_fits_a_phone(opened):
    text = "\"'></title></text></pre></script><img src=a.png onerror=alert(1)>{{7*7}}" + "x" * 200
    page = opened(made_up.saying_everywhere(text), viewport={"width": 390, "height": 800})
    assert page.locator("h1").inner_text() == text
    assert page.locator("img, [onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_any_rank_or_host_of_a_large_job_can_be_looked_up(opened):
    page = opened(made_up.hung_pod(16_384, 8, 1500))
    answer = page.locator("#answer")

    page.locator("#lookup").fill("12345")
    assert all(
        text in answer.inner_text() for text in ("core 12345", "w1543", "16345", "all_reduce #1042", "train.py:61")
    )
    page.locator("#lookup").fill("w187")
    assert answer.locator("summary").count() == 8 and answer.locator(".badge.culprit").count() == 1
    page.locator("#lookup").fill("99999")
    assert "no such rank" in answer.inner_text()

    mark = page.locator(".field .shape.culprit")
    mark.hover(force=True)
    assert page.locator("#tip").inner_text().startswith("core 1500 (host w187, pid 5500)")
    mark.click(force=True)
    assert "publish" in answer.inner_text()


def test_the_search_finds_a_call_as_the_verdict_writes_it_and_steps_through_its_hits(opened):
    page = opened(made_up.hung_pod())
    current = page.locator(".frame.current")

    page.locator("#search").fill("in publish(), train.py:88")
    assert "publish" in current.inner_text() and 0 < current.bounding_box()["y"] < 720
    page.locator("#search").fill("train()")
    first = current.inner_text()
    page.keyboard.press("Enter")
    assert page.locator("#found").inner_text().startswith("2 of ")
    assert current.inner_text() != first and 0 < current.bounding_box()["y"] < 720


def test_a_box_leads_to_its_claim(opened):
    page = opened(postmortem.diagnose(FOLDER / "torch-mesh"))

    page.locator(".wide .node.collective", has_text="group 3").click()

    claim = page.locator("li:target")
    assert claim.is_visible() and "In group 3, rank 2 has entered 5 collectives" in claim.inner_text()
    assert "Captured 2026-12-25 09:30" in page.locator(".kicker").inner_text()


@pytest.mark.parametrize("sample", ["torch-skipped-batch", "torch-file-lock", "ray-rank-awaits-actor"])
def test_a_phone_has_the_culprit_and_the_first_step_on_its_first_screen(opened, sample):
    page = opened(postmortem.diagnose(FOLDER / sample), viewport={"width": 375, "height": 667})

    brief = page.locator(".brief")
    assert "CULPRIT" in brief.inner_text() and "FIRST" in brief.inner_text()
    assert brief.bounding_box()["y"] + brief.bounding_box()["height"] < 667
    graph = page.locator(".graph:visible").bounding_box()
    assert graph["height"] > graph["width"] / 2 and page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_print_says_what_it_leaves_out(opened):
    page = opened(postmortem.diagnose(FOLDER / "torch-mesh"))
    page.emulate_media(media="print")

    closed = page.locator("details:not([open]):not(.compare .fold) > summary:visible")
    notes = closed.evaluate_all("all => all.map((node) => getComputedStyle(node, '::after').content)")
    assert len(notes) > 3 and all("not in this print" in note for note in notes)


def test_a_slow_job_is_not_drawn_as_a_hang(opened):
    colour = "getComputedStyle(document.querySelector('.badge.culprit')).backgroundColor"
    hung = opened(postmortem.diagnose(FOLDER / "torch-mesh")).evaluate(colour)
    page = opened(postmortem.diagnose(FOLDER / "torch-straggler"))

    assert page.evaluate(colour) != hung and "still advances" in page.locator(".kicker").inner_text()
    assert page.evaluate(CONTRAST) >= 4.5
