"""The HTML report, in a real browser."""

import itertools
import json
import re
import shutil

import pytest

from litesmith.cli.main import main
from litesmith.ir import Location
from litesmith.report.page import Page, write_page
from support.small_models import EXAMPLE, EXAMPLE_SAMPLES, tf_module

pytest.importorskip("pygraphviz")
pytestmark = pytest.mark.slow

MARKUP = '</script><img src=x onerror="console.error(1)">{{ 7*7 }}<!--'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as session:
        yield session.chromium.launch(executable_path=path, args=["--disable-background-networking", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything, or asks for anything else."""
    tab = browser.new_page(viewport={"width": 1400, "height": 850})
    complaints, requests, opened = [], [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        return tab

    yield open_file
    tab.close()
    assert (complaints, requests) == ([], opened)


def test_search_for_a_fused_node_and_click_it(visit, tmp_path):
    words = ["--quantize", "int8", "--calibration", str(EXAMPLE_SAMPLES), "--report", str(tmp_path / "r.html")]
    assert main(["convert", str(EXAMPLE), "-o", str(tmp_path / "m.tflite"), *words]) == 0
    tab = visit(tmp_path / "r.html")
    assert tab.inner_text("#badge") == "check passed"
    tab.keyboard.type("/dense/matmul")
    assert tab.inner_text("#found") == "1 match"
    tab.click(".node.match")
    details = tab.inner_text("#details")
    for expected in ("FULLY_CONNECTED", "MatMul", "BiasAdd", "Own SNR", "Range", "int8[1, 3]"):
        assert expected in details
    assert tab.locator(".plots button").all_inner_texts() == ["Error", "Ranges", "MACs", "Size"]
    tab.fill("#search", "")
    tab.select_option("#colour", "own error")
    assert "dB" in tab.inner_text("#legend")
    tab.click("text=Layers")
    tab.click("th:text('MACs')")
    assert "CONV_2D" in tab.inner_text("tbody tr")


def test_names_from_the_model_stay_text(visit, tmp_path):
    module = tf_module(lambda g: g.neg(g.input(2)))
    [function] = module.entries
    function.export_as(MARKUP, [MARKUP], [MARKUP])
    op = function.body.first
    op.result.name, op.location, op.attrs["tac.device"] = MARKUP, Location(MARKUP, source_op=MARKUP), MARKUP
    write_page(Page("place", MARKUP, module, [(MARKUP, MARKUP)], MARKUP), tmp_path / "r.html")
    tab = visit(tmp_path / "r.html")
    tab.click(".node >> nth=1")
    for part in ("h1", "#summary", "#details", "#legend"):
        assert MARKUP in tab.inner_text(part)
    assert tab.locator("img").count() == 0


def test_two_thousand_ops_are_laid_out_apart_and_can_be_found(visit, tmp_path):
    def deep(g):
        x = mask = g.input(4)
        for _ in range(400):
            x = g.add(x, g.mul(g.sub(g.tanh(x), g.sin(x)), mask))
        return x

    write_page(Page("inspect", "deep", tf_module(deep)), tmp_path / "r.html")
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', (tmp_path / "r.html").read_text())[1])
    [graph], (width, height) = data["graphs"], data["nodeSize"]
    centres = [(node["y"], node["x"]) for node in graph["nodes"]]
    assert all(centres[source][0] + height < centres[target][0] for source, target, _ in graph["edges"])
    ordered = sorted(centres)
    assert all(b[0] - a[0] >= height or b[1] - a[1] >= width for a, b in itertools.pairwise(ordered))
    tab = visit(tmp_path / "r.html")
    assert tab.locator(".node").count() == 2002
    tab.click("#zoom-fit")
    tab.fill("#search", "Tanh_1995")
    tab.click(".node.match")
    assert "Tanh_1995" in tab.inner_text("#details")


def test_inspect_and_compare_write_pages_and_the_same_bytes_each_time(visit, tmp_path):
    pages = [tmp_path / name for name in ("a.html", "b.html", "compare.html")]
    for page in pages[:2]:
        assert main(["inspect", str(EXAMPLE), "--report", str(page)]) == 0
    assert pages[0].read_bytes() == pages[1].read_bytes()
    assert visit(pages[0]).inner_text("#badge") == "converts for litert"
    assert main(["compare", str(EXAMPLE), str(EXAMPLE), "--report", str(pages[2])]) == 0
    assert "exact" in visit(pages[2]).inner_text("#summary")
