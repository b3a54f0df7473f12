"""The explorer in a real JupyterLab: linked selection, playback and scheduling by hand."""

import re

import pytest
from playwright.sync_api import expect

import tiler

NOTEBOOK = """
import tiler
from tiler_widgets import Explorer
s0 = tiler.Schedule(tiler.kernels.matmul(37, 29, 23))
s = s0.tile_to_forall("linalg.matmul", [8, 16]).tile_to_for("linalg.matmul", {"k": 5})
explorer = Explorer(s)
explorer
"""


@pytest.fixture
def pane(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 1800})
    lab.run([NOTEBOOK])
    return lambda name: lab.page.locator(f".tiler-{name}")


def test_picking_in_one_view_lights_up_the_others(pane):
    def lit(name):
        return pane(name).locator(".tiler-lit").first

    pane("loop-nest").get_by_text("j0").click()
    expect(lit("listing")).to_contain_text("scf.forall")
    expect(lit("timeline")).to_contain_text("1. tile_to_forall")

    pane("listing").get_by_text("scf.for", exact=True).click()
    expect(lit("loop-nest")).to_contain_text(re.compile(r"^\s*scf\.for\s"))
    expect(lit("timeline")).to_contain_text("2. tile_to_for")

    pane("listing").locator(".tiler-code").press("ArrowDown")
    expect(lit("listing")).to_contain_text("affine.min")

    frame = pane("tiles").locator("[data-key=frame2]")
    box = frame.bounding_box()
    frame.click(position={"x": box["width"] - 5, "y": box["height"] - 5})
    expect(pane("tiles")).to_contain_text("updates [32:37, 16:29]")
    expect(lit("listing")).to_contain_text("linalg.matmul")
    expect(lit("loop-nest")).to_contain_text(re.compile(r"^\s*linalg\.matmul"))
    expect(pane("tiles").locator(".tiler-lit")).to_have_count(3)


def test_playback_plays_pauses_and_scrubs(lab, pane):
    tiles = pane("tiles")
    tiles.get_by_label("Play").press("Enter")
    expect(tiles).to_contain_text(re.compile(r"iteration ([3-9]|\d\d) of"))
    tiles.get_by_label("Pause").press("Enter")
    slider = tiles.get_by_label("Iteration", exact=True)
    paused = slider.input_value()
    lab.page.wait_for_timeout(600)
    assert slider.input_value() == paused
    slider.fill("12")
    expect(tiles).to_contain_text("reads [8:16, 10:15]")

    slider.press("End")
    misses = lab.python("print(f'{s.simulate(tiler.Cache(size=2048, line=32, ways=4)).misses:,}')")
    expect(pane("memory")).to_contain_text(f"So far {misses} misses")
    expect(pane("timeline")).to_contain_text(f"cache misses: {misses}")
    expect(pane("diff").locator("tr", has_text="cache misses")).to_contain_text(misses)
    is_held = "(map, [x, y]) => map.getContext('2d').getImageData(x, y, 1, 1).data[3] > 0"
    held = pane("memory").get_by_label("C: in the cache")
    assert held.evaluate(is_held, [28, 36]) and not held.evaluate(is_held, [0, 0])


def test_scheduling_by_hand_shows_python_that_rebuilds_the_ir(lab, pane):
    bench, timeline = pane("workbench"), pane("timeline")
    bench.get_by_label("Step", exact=True).select_option("tile_to_forall")
    bench.get_by_label("tile_sizes k").fill("2")
    bench.get_by_label("tile_sizes k").press("Enter")
    expect(bench.get_by_role("alert")).to_contain_text("reduction")

    bench.get_by_label("Step", exact=True).select_option("tile_to_for")
    bench.get_by_label("tile_sizes i").fill("4")
    bench.get_by_role("button", name="Apply").click()
    expect(pane("loop-nest")).to_contain_text("4×16×5")

    bench.get_by_label("Op", exact=True).select_option(label="scf.for k0")
    bench.get_by_label("Step", exact=True).select_option("peel")
    bench.get_by_role("button", name="Apply").click()
    expect(timeline).to_contain_text("4. peel")
    code = bench.locator("pre").inner_text()
    assert (
        lab.python(f"{code}\nprint(len(schedule.history), str(schedule.module) == str(explorer.schedule.module))")
        == "4 True"
    )

    with lab.page.expect_download() as saved:
        bench.get_by_label("Export MLIR").click()
    assert str(tiler.load(saved.value.path())).count("linalg.matmul") == 2

    bench.get_by_label("Undo").click()
    expect(timeline).not_to_contain_text("peel")

    timeline.locator("[aria-current]").press("ArrowLeft")
    expect(pane("diff")).to_contain_text("2. tile_to_for")
    bench.get_by_label("Op", exact=True).select_option(label="linalg.matmul")
    bench.get_by_label("Step", exact=True).select_option("interchange")
    bench.get_by_label("order").fill("k, i, j")
    bench.get_by_label("order").press("Enter")
    timeline.get_by_label("Compare with branch 1").click()
    expect(pane("diff")).to_contain_text("The other branch")


def test_measuring_puts_times_on_the_timeline(pane):
    timeline = pane("timeline")
    timeline.get_by_text("Measure time").click()
    expect(timeline.get_by_text(re.compile(r"time: .* ms"))).to_have_count(2)
    expect(timeline.get_by_alt_text(re.compile("roofline"))).to_be_visible()
