import os
import shutil
from contextlib import ExitStack
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from dbscan_spec.inputs import read_problem
from dbscan_spec.teaching import page_html, worked_problem

DESKTOP = {"viewport": {"width": 1200, "height": 720}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
at_both_widths = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("no Chromium: put chromium on PATH, or name it in $CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-gpu"]
        )


@pytest.fixture(scope="module")
def tabs():
    """One for each device. Opening a tab takes more work than most tests do."""
    return {}


@pytest.fixture
def visit(browser, tabs, tmp_path):
    """Open a problem's page offline. A script error or a request for anything else fails."""
    faults, path = [], tmp_path / "page.html"
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.url == path.as_uri() or faults.append(request.url),
    }

    with ExitStack() as stack:

        def open_page(problem, **device):
            device = device or DESKTOP
            path.write_text(problem if isinstance(problem, str) else page_html(problem), "utf-8")
            if (page := tabs.get(str(device))) is None:
                page = tabs[str(device)] = browser.new_page(offline=True, **device)
            for event, listener in listeners.items():
                page.on(event, listener)
                stack.callback(page.remove_listener, event, listener)
            page.goto(path.as_uri())
            return page

        yield open_page
    assert not faults


def read_kinds(page):
    return " ".join(page.eval_on_selector_all("[data-kind]", "ms => ms.map(m => m.dataset.kind)"))


def get_bounding_boxes(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(e => e.getBoundingClientRect())")


def get_marker_centre(page, p):
    box = get_bounding_boxes(page, "[data-kind]")[p]
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def read_fields(page):
    return page.eval_on_selector_all("#fields input", "all => all.map(e => e.value)")


def read_queue(page):
    return page.locator("#queue li").all_text_contents()


def send_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def simulate_drag(page, start, end, device=DESKTOP):
    if device is DESKTOP:
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=2)
        page.mouse.up()
        return
    session = page.context.new_cdp_session(page)
    path = [("Start", [start]), ("Move", [(start + end) / 2]), ("Move", [end]), ("End", [])]
    for phase, positions in path:
        touches = [{"x": x, "y": y} for x, y in positions]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": touches})


def simulate_tap(page, position, device=DESKTOP):
    (page.mouse.click if device is DESKTOP else page.touchscreen.tap)(*position)


@pytest.mark.slow
@at_both_widths
@pytest.mark.rule("border", "noise")
def test_dragging_adding_and_deleting(visit, device):
    page = visit(worked_problem(0.6), **device)
    assert read_kinds(page) == "border core border noise noise"
    a, c = get_marker_centre(page, 0), get_marker_centre(page, 2)  # (1, 1) and (2, 1)
    simulate_drag(page, get_marker_centre(page, 3), c + (c - a) * 0.51, device)
    assert read_fields(page) == ["2.5", "1"]
    assert read_kinds(page) == "border core core border noise"
    assert "core point C is within ε: d(D, C) = 0.5." in page.inner_text("#reason")
    page.click("#add")
    page.get_by_label("x", exact=True).fill("3.1")
    page.get_by_label("y", exact=True).fill("1")
    assert page.inner_text("#neighbourhood") == "N(F) = {D, F}"
    assert read_kinds(page) == "border core core core noise border"
    simulate_tap(page, get_marker_centre(page, 1), device)
    page.click("#delete")
    assert read_kinds(page) == "noise border core noise border"
    page.click("#undo")
    assert read_kinds(page) == "border core core core noise border"
    page.click("#reset")
    assert read_kinds(page) == "border core border noise noise"


@pytest.mark.slow
def test_a_double_click_adds_a_point_at_the_cursor_after_zooming_and_panning(visit):
    page = visit(worked_problem(0.6), **DESKTOP)
    page.click("#zoom-out")
    before = get_marker_centre(page, 0)
    simulate_drag(page, before - [0, 90], before - [-40, 70])
    assert get_marker_centre(page, 0) == pytest.approx(before + np.array([40, 20]), abs=1)
    page.mouse.dblclick(*(2 * get_marker_centre(page, 0) - get_marker_centre(page, 2)))
    assert read_fields(page) == ["0", "1"]


@pytest.mark.slow
@at_both_widths
def test_typing_eps_and_min_pts(visit, device):
    page = visit(read_problem([[0, 0], [2, 3], [9, 9]], 1, 2, names="ABC"), **device)
    page.select_option("#point", "0")
    page.fill("#eps", "sqrt(13)")
    assert read_kinds(page) == "core core noise"
    for wrong in ("-1", "3,7", "1e999", "two", ""):
        page.fill("#eps", wrong)
        assert "ε must be" in page.inner_text("#complaint")
        assert read_kinds(page) == "core core noise"
    page.fill("#min-pts", "2.5")
    assert "whole number" in page.inner_text("#complaint")
    assert page.input_value("#eps") == "√13"
    page.fill("#min-pts", "2")
    page.fill("#eps", "3.60555127546398929311")  # √13 = 3.605551275463989293119...
    assert read_kinds(page) == "noise noise noise"
    page.fill("#eps", "9.22")  # √85 = 9.2195...
    page.fill("#min-pts", "3")
    page.select_option("#point", "2")
    assert "d(C, B) ≈ 9.2195." in page.inner_text("#reason")


def test_the_sliders_span_the_data(visit):
    page = visit(read_problem([[0], [40], [7000]], 50, 2))
    page.press("#eps-slider", "Home")
    assert read_kinds(page) == "noise noise noise"
    page.press("#eps-slider", "End")
    assert (page.input_value("#eps"), read_kinds(page)) == ("7000", "core core core")
    page.press("#min-pts-slider", "End")
    assert (page.input_value("#min-pts"), read_kinds(page)) == ("4", "noise noise noise")


@pytest.mark.slow
@at_both_widths
@pytest.mark.rule("queue-algorithm")
def test_selecting_a_point_keeps_the_current_step(visit, device):
    page = visit(worked_problem(0.6), **device)
    page.click("#next")
    page.click("#next")
    simulate_tap(page, get_marker_centre(page, 2), device)
    assert page.inner_text("#reason").startswith("C is a border point")
    assert "waiting in the queue" in page.inner_text("#standing")
    assert read_kinds(page) == "noise core unvisited unvisited unvisited"
    assert read_queue(page) == ["A", "C"]
    assert page.locator("#picture .queued").count() == 2
    page.fill("#scrub", "3")
    assert "noise no longer" in page.inner_text("#step")
    assert read_queue(page) == ["C"]
    assert get_bounding_boxes(page, "#picture")[0]["top"] >= 0


@pytest.mark.slow
def test_playing_and_pausing(visit):
    # A clock cannot be taken out again, so this has a tab of its own.
    page = visit(worked_problem(0.6), viewport={"width": 400, "height": 700})
    page.clock.install()
    page.click("#play")
    page.clock.run_for(1500)
    page.click("#play")
    paused_at = page.inner_text("#progress")
    page.clock.run_for(20_000)
    assert page.inner_text("#progress") == paused_at not in ("Step 1 of 6", "Result")
    page.click("#play")
    page.clock.run_for(20_000)
    assert (page.inner_text("#progress"), page.inner_text("#play")) == ("Result", "Play")


@pytest.mark.slow
@at_both_widths
def test_by_keyboard_alone(visit, device):
    page = visit(worked_problem(0.6), **device)

    def move_focus_to(name):
        for _ in range(30):
            send_keys(page, "Tab")
            if page.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab never reaches {name}")

    move_focus_to("eps")
    send_keys(page, "1 . 5")
    assert read_kinds(page) == "core core core border noise"
    move_focus_to("picture")
    send_keys(page, "Enter Enter Enter Enter Shift+ArrowUp")
    assert read_kinds(page) == "core core core noise noise"
    send_keys(page, "Delete")
    assert read_kinds(page) == "core core core noise"
    move_focus_to("add")
    send_keys(page, "Enter")
    assert page.inner_text("#reason").startswith("F is")
    move_focus_to("next")
    send_keys(page, "Enter")
    assert read_kinds(page) == "core unvisited unvisited unvisited unvisited"
    move_focus_to("scrub")
    send_keys(page, "ArrowRight")
    assert read_kinds(page).startswith("core core unvisited")


def test_names_stay_text_whole_and_apart_on_a_phone(visit):
    long = "King's Cross St Pancras Underground Station"
    names = ["<b>x</b>", "</script><!--", "$data", long, "Covent Garden", "Charing Cross"]
    points = [[0, 0], [1, 0], [5, 3], [9, 0], [5.1, 3], [5.2, 3.1]]
    page = visit(read_problem(points, 1, 2, names=names), **PHONE)
    simulate_tap(page, get_marker_centre(page, 0), PHONE)
    assert page.inner_text("#neighbourhood") == "N(<b>x</b>) = {<b>x</b>, </script><!--}"
    assert set(page.locator("#names span").all_text_contents()) == set(names)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    (frame,), (reason,) = get_bounding_boxes(page, "#picture"), get_bounding_boxes(page, "#reason")
    assert 0 <= frame["top"] < frame["bottom"] <= reason["top"] < reason["bottom"] <= 641
    tags = get_bounding_boxes(page, "#names span")
    for tag in tags:
        assert frame["left"] <= tag["left"] < tag["right"] <= frame["right"]
        assert frame["top"] <= tag["top"] < tag["bottom"] <= frame["bottom"]
    for a, b in combinations(tags, 2):
        ends = [("left", "right"), ("top", "bottom")]
        assert any(a[high] <= b[low] or b[high] <= a[low] for low, high in ends)


def test_a_name_with_no_room_is_left_out_until_zooming_in(visit):
    names = [f"Station number {k}" for k in range(25)]
    page = visit(read_problem([[k % 5, k // 5] for k in range(25)], 1, 2, names=names), **PHONE)
    assert 0 < page.locator("#names span").count() < 25
    assert "Zoom in" in page.inner_text("#legend")
    page.select_option("#point", "12")
    for _ in range(4):
        page.click("#zoom-in")
    assert "Zoom in" not in page.inner_text("#legend")
    assert names[12] in page.locator("#names span").all_text_contents()


def test_right_to_left_names_are_isolated(visit):
    page = visit(read_problem([[0], [1]], 1, 2, names=["אב", "גד"]))
    page.select_option("#point", "0")
    assert page.text_content("#neighbourhood").endswith("{\u2068אב\u2069, \u2068גד\u2069}")


def test_it_follows_dark_mode(visit):
    page = visit(worked_problem(0.6))
    shades = "['color', 'background-color'].map(c => getComputedStyle(document.body)[c].slice(4))"
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ink, paper = (int(shade.split(",")[0]) for shade in page.evaluate(shades))
        assert (ink - paper if scheme == "dark" else paper - ink) > 150
    page.emulate_media(color_scheme="light")


def test_it_says_when_axes_are_standardized(visit, run):
    Path("people.csv").write_text("age,income\n30,20000\n50,60000\n")
    run("plot people.csv --eps 3 --min-pts 2 -o plain.html")
    run("plot people.csv --eps 3 --min-pts 2 --standardize -o scaled.html")
    assert "standardized" not in Path("plain.html").read_text("utf-8")
    page = visit(Path("scaled.html").read_text("utf-8"))
    assert "age (standardized)" in page.inner_text("#frame")
    assert read_kinds(page) == "core core"


def test_a_map_takes_units_and_weights(visit):
    boats = [[10, 179.999], [10, -179.999], [10.01, 179.999]]  # 219 m, then 1.11 km, from the first
    page = visit(read_problem(boats, "0.1km", 3, weights=[1, 1.5, 0.5]))
    page.fill("#eps", "1120 m")
    assert read_kinds(page) == "core border border"
    page.select_option("#point", "1")
    assert "total weight of 2.5" in page.inner_text("#reason")
    assert "d(1, 0) ≈ 0.219 km" in page.inner_text("#reason")
    page.get_by_label("weight").fill("2")
    page.get_by_label("latitude").fill("91")
    assert "-90 to 90" in page.inner_text("#point-complaint")
    assert read_kinds(page) == "core core border"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("points", "eps", "options", "can_move"),
    [
        ([[0], [1], [9]], 1, {}, True),
        ([[10**18, 0], [10**18 + 1, 0], [10**18 + 9, 4]], 1, {}, True),
        ([[1, 0], [2, 0.1], [0, 1]], 0.01, {"metric": "cosine"}, True),
        ([[0.9, 0.2], [0.901, 0.2], [0.9, 0.21]], "0.001rad", {"angles": "radians"}, True),
        ([[0, 0], [1e200, 0], [9e200, 0]], 1e200, {}, False),
        ([[0, 0, 0], [1, 1, 1], [0, 1, 9]], "sqrt(3)", {}, False),
        ([[0, 1, np.inf], [0.5, 0, 9], [np.inf, 9, 0]], 1, {"metric": "precomputed"}, False),
    ],
)
def test_only_well_defined_edits_are_offered(visit, points, eps, options, can_move):
    page = visit(read_problem(points, eps, 2, **options), **DESKTOP)
    assert read_kinds(page) == "core core noise"
    assert page.is_visible("#add") == can_move
    simulate_drag(
        page,
        get_marker_centre(page, 2),
        (get_marker_centre(page, 0) + get_marker_centre(page, 1)) / 2,
    )
    assert read_kinds(page) == ("core core core" if can_move else "core core noise")
    page.select_option("#point", "0")
    page.click("#delete")
    assert read_kinds(page) == ("core core" if can_move else "noise noise")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("points", "eps", "expected"),
    [
        ([], 1, ""),
        ([[2], [2]], 0, "core core"),
        ([[0], [Fraction(1, 3)], [Fraction(7, 10)]], Fraction(1, 3), "core core noise"),
        ([[0], [5e-324], [1.7e308]], 5e-324, "core core noise"),
    ],
)
def test_unusual_inputs(visit, points, eps, expected):
    assert read_kinds(visit(read_problem(points, eps, 2))) == expected


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_200_points_take_under_300_kb(visit, metric):
    points = np.random.default_rng(0).normal(size=(200, 2))
    given = points if metric == "euclidean" else np.linalg.norm(points[:, None] - points, axis=2)
    html = page_html(read_problem(given, 0.3, 5, metric=metric))
    assert len(html.encode()) < 300_000
    model = DBSCAN(0.3, min_samples=5).fit(points)
    expected = np.where(model.labels_ < 0, "noise", "border")
    expected[model.core_sample_indices_] = "core"
    assert read_kinds(visit(html)).split() == expected.tolist()


def test_too_many_points_are_rejected():
    with pytest.raises(ValueError, match="201 points are too many for the page"):
        page_html(read_problem(np.zeros((201, 2)), 1, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("radius", "expected"), [(6_371_000, -1), (6_378_137, 1)])
def test_the_page_uses_the_declared_radius(visit, radius, expected):
    # One degree of a meridian is 111,194.9 m on the first sphere, and 111,319.5 m on the second.
    options = {"metric_params": {"radius": radius}}
    page = visit(read_problem([[10, 20], [11, 20]], "111195m", 2, **options))
    assert page.evaluate('distance(...givenPoints).versus(radiusOf(exact("111195")))') == expected
