"""The course as a student meets it: copied by `dre-cvx course`, and opened in JupyterLab."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

import dre_cvx as dre
from dre_cvx.cli import main
from notebooks.refresh import METADATA
from tests.browser.driver import DESK, PHONE, command, jupyterlab, opened, wait_for_the_kernel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jupyterlab")]
expect.set_options(timeout=60_000)

SLOW_EXPLORER = """
import time
import dre_cvx as dre

view, fits = dre.explore(), []
view.children[0].children[0].observe(lambda change: (fits.append(change.new), time.sleep(1)), "value")
view"""
EXTRA = {
    "typed": ["import dre_cvx as dre\ndre.explore()"],
    "placed": ["import dre_cvx as dre\ndre.explore()"],
    "restarted": ["import dre_cvx as dre\ndre.explore()"],
    "slow": [SLOW_EXPLORER, "print(len(fits), 'fits')"],
    "progress": [
        "import time\nfrom dre_cvx._utils import with_progress\n"
        "for _ in with_progress(range(8), 'waiting'):\n    time.sleep(0.5)\nprint('finished')"
    ],
}


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """JupyterLab takes seconds to load, so a browser's tests share it."""
    folder = tmp_path_factory.mktemp("course")
    assert main(["course", str(folder)]) == 0
    for name, sources in EXTRA.items():
        cells = list(map(nbformat.v4.new_code_cell, sources))
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=METADATA), folder / f"{name}.ipynb")
    with jupyterlab(folder) as address, opened(browser, address("typed.ipynb")) as found:
        yield found


@pytest.fixture(scope="module")
def visit(page):
    """Open a notebook in place of the open ones, on the same kernel."""
    kernel = page.evaluate("({id: jupyterapp.shell.currentWidget.sessionContext.session.kernel.id})")

    def alone(name):
        page.evaluate(
            """async ([path, kernel]) => {
                const others = [...jupyterapp.shell.widgets("main")];
                const opened = await jupyterapp.commands.execute("docmanager:open", {path, kernel});
                await opened.revealed;
                others.filter(widget => widget !== opened).forEach(widget => widget.dispose());
            }""",
            [f"{name}.ipynb", kernel],
        )
        wait_for_the_kernel(page)
        return page

    return alone


def scrolled_to(page, text):
    """JupyterLab draws only the cells in view."""
    page.evaluate(
        """text => {
            const notebook = jupyterapp.shell.currentWidget.content;
            const index = notebook.widgets.findIndex(cell => cell.model.sharedModel.source.includes(text));
            return notebook.scrollToItem(index, "start");
        }""",
        text,
    )


def typed(page, box, text):
    field = page.locator(".dre-explorer input[type=text]").nth(box)
    field.select_text()
    field.press_sequentially(text)
    field.press("Enter")
    return field


def test_a_typed_value_gives_a_new_fit(visit):
    command(page := visit("typed"), "notebook:run-all-cells")
    view, data = page.locator(".dre-explorer"), dre.datasets.outlier_setting()
    for box, text, nu, penalty in [
        (2, "0.6", 0.6, None),
        (2, "0.777", 0.777, None),
        (3, "0.125", 0.777, dre.L1(0.125)),
    ]:
        field = typed(page, box, text)
        expect(view).to_contain_text(f"{dre.fit(data.X_p, data.X_q, nu, penalty).delta[0]:.4g}")
        expect(field).to_have_value(text)
    field = typed(page, 2, "six")
    expect(view).to_contain_text("cannot be “six”")
    expect(field).to_have_value("0.777")
    expect(page.locator(".dre-run")).to_be_hidden()


def test_the_answer_stands_beside_the_picture(visit):
    command(page := visit("placed"), "notebook:run-all-cells")
    view = page.locator(".dre-explorer")
    picture, words = view.locator("svg").first.bounding_box(), view.get_by_text("1000 of 5000").bounding_box()
    assert words["x"] > picture["x"] + picture["width"]


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_each_box_is_in_line_with_its_slider_and_nothing_is_cut(visit, size):
    command(page := visit("placed"), "notebook:run-all-cells")
    page.evaluate("jupyterapp.shell.collapseLeft()")
    page.set_viewport_size(size)
    try:
        page.wait_for_function(f"document.querySelector('.dre-explorer')?.clientWidth < {size['width']}")
        view = page.locator(".dre-explorer")
        for k in range(4):
            slider, track, box = (
                view.locator(part).nth(k).bounding_box() for part in (".widget-slider", ".noUi-base", "input")
            )
            assert slider["y"] + slider["height"] / 2 == pytest.approx(box["y"] + box["height"] / 2, abs=2)
            assert track["width"] > 100
        picture, whole = view.locator("svg").first.bounding_box(), view.bounding_box()
        assert picture["x"] + picture["width"] <= whole["x"] + whole["width"]
    finally:
        page.set_viewport_size(DESK)


def test_stale_moves_are_dropped(visit):
    command(page := visit("slow"), "notebook:run-cell-and-select-next")
    handle = page.locator(".noUi-handle").first
    for _ in range(30):
        handle.press("ArrowLeft")
    data = dre.datasets.outlier_setting(b=3)
    expect(page.locator(".dre-explorer input[type=text]").first).to_have_value("3")
    expect(page.locator(".dre-explorer")).to_contain_text(f"{dre.fit(data.X_p, data.X_q, 0.8).delta[0]:.4g}")
    page.get_by_text("len(fits)").click()
    command(page, "notebook:run-cell")
    assert int(page.locator(".jp-OutputArea", has_text=re.compile(r"^\d+ fits")).inner_text().split()[0]) < 25


def test_a_lesson_that_has_not_run_says_so(visit):
    scrolled_to(page := visit("11_explorer"), "dre.explore()")
    expect(page.get_by_text("To start the explorer").first).to_be_visible()


def test_after_a_restart_the_note_replaces_the_sliders(visit):
    command(page := visit("restarted"), "notebook:run-all-cells")
    expect(page.locator(".noUi-handle").first).to_be_visible()
    command(page, "docmanager:save")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(page.locator(".dre-run")).to_be_visible()
    expect(page.locator(".noUi-handle").first).to_be_hidden()
    page.reload()
    wait_for_the_kernel(page)
    expect(page.locator(".dre-run")).to_be_visible()
    expect(page.get_by_text(re.compile("model not found|Loading widget"))).to_be_hidden()


def test_links_open_their_pages(visit):
    page = visit("00_start_here")
    page.get_by_role("link", name="7. The theory, measured").click()
    expect(page.locator(".jp-mod-current.lm-TabBar-tab")).to_contain_text("07_theory")
    wait_for_the_kernel(page)
    scrolled_to(page, "(claims.ipynb)")
    page.locator("a[href*='claims.ipynb']:visible").first.click()
    expect(page.locator(".jp-mod-current.lm-TabBar-tab")).to_contain_text("claims.ipynb")


def test_a_solution_stays_folded_until_it_is_asked_for(visit):
    scrolled_to(page := visit("01_quick_start"), "<summary>Solution")
    solution = page.locator("details:visible", has_text=re.compile(r"^\s*Solution")).first
    expect(solution.locator("summary")).to_be_visible()
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_be_visible()


def test_a_double_click_on_a_hint_does_not_show_the_solution(visit):
    scrolled_to(page := visit("01_quick_start"), "<summary>Hint")
    page.locator("summary:visible", has_text="Hint").first.dblclick()
    source = page.locator(".jp-MarkdownCell.jp-mod-active .cm-content")
    expect(source).to_contain_text("<summary>Hint")
    expect(source).not_to_contain_text("Solution")


def test_a_finished_progress_bar_leaves_nothing(visit):
    page = visit("progress")
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
    outputs = page.locator(".jp-OutputArea").first
    expect(outputs).to_contain_text("waiting")
    expect(outputs).to_contain_text("finished")
    expect(outputs.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    expect(outputs).to_have_text("finished", use_inner_text=True)
