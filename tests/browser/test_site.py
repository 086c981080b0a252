"""The site builds without a warning, and works from a folder with the network off."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

import dre_cvx as dre
from tests.browser.driver import PHONE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]
ROOT = Path(__file__).parents[2]
SAMPLE = {"index", "maths", "03_primal_and_dual", "errors"}
# Only a table of formulas, which has no place to break, may scroll; and then its edge has a shadow.
CUT_FORMULAS = """[...document.querySelectorAll("div.math")]
    .filter(formula => formula.scrollWidth > formula.clientWidth + 2)
    .filter(formula => !(formula.querySelector(".mtable") && formula.textContent.includes("begin{")
        && getComputedStyle(formula).backgroundAttachment.includes("local")))
    .map(formula => formula.querySelector("script").textContent)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "docs.site.build", folder], cwd=ROOT, check=True)
    return folder


@pytest.fixture
def phone(browser):
    """A page that may neither ask the network for anything, nor miss a file, nor raise."""
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page, faults = context.new_page(), []
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error.message))
        yield page
        assert set(faults) <= {"about:blank"}  # the empty font that MathJax measures against


def pages(site):
    return [site / "index.html", *site.glob("[adn]*/*.html")]


def test_the_reference_has_every_public_name(site):
    html = "".join(page.read_text(encoding="utf-8") for page in site.glob("api/*.html"))
    shown = set(re.findall(r'id="(dre_cvx[\w.]*)"', html))
    modules = [dre.claims, dre.datasets, dre.features, dre.formulations, dre.losses, dre.plots]
    public = {f"{module.__name__}.{name}" for module in [dre, *modules] for name in module.__all__}
    assert public - shown == {module.__name__ for module in modules}
    assert {"dre_cvx.Solution.ratio", "dre_cvx.TrimmedProblem.at", "dre_cvx.Estimate.interval"} <= shown
    assert "dre_cvx.TrimmedProblem.on_rows" not in shown
    assert {"dre_cvx.Solution.set_aside", "dre_cvx.Group.share_p", "dre_cvx.Group.share_q"} <= shown
    arguments = re.findall(r'class="sig-param"><span class="n"><span class="pre">(\w+)', html)
    assert "nu" in arguments
    assert [name for name in arguments if name.startswith("_")] == []


def test_every_link_leads_to_a_file(site):
    assert len(pages(site)) > 30
    for page in pages(site):
        for target in re.findall(
            r'(?:href|src)="(?!https?:|data:)([^"#?]+)', page.read_text(encoding="utf-8")
        ):
            assert (page.parent / unquote(target)).exists(), (page.name, target)


def test_every_page_fits_a_phone_and_shows_its_formulas(site, browser, phone):
    """Typesetting is slow, so Firefox takes one page of each kind."""
    formulas, widths, broken, every = 0, {}, [], browser.browser_type.name == "chromium"
    for page in (page for page in pages(site) if every or page.stem in SAMPLE):
        phone.goto(page.as_uri())
        phone.wait_for_function(
            "!document.querySelector('.math.notranslate:not(:has(.MathJax)), .MathJax_Processing, .MathJax_Processed')"
        )
        widths[page.name] = phone.evaluate("document.documentElement.scrollWidth")
        broken += phone.locator(".merror, .noError, .mtext[style*='red']").all_text_contents()
        broken += phone.evaluate(CUT_FORMULAS)
        formulas += phone.locator(".MathJax").count()
    assert ([name for name, width in widths.items() if width > 375], broken) == ([], [])
    assert formulas > (300 if every else 50)


def test_the_front_page_moves_with_no_python(site, phone):
    phone.goto((site / "index.html").as_uri())
    line = phone.locator("#fit [data-label='estimated ratio']")
    for keys, (b, nu) in [([], (6, 0.8)), (["nu End"], (6, 1)), (["b ArrowLeft"] * 3, (3, 1))]:
        before = line.get_attribute("d")
        for name, key in map(str.split, keys):
            phone.press(f"[name={name}]", key)
        data = dre.datasets.outlier_setting(b)
        expect(phone.locator("#fit")).to_contain_text(
            f"δ = {dre.fit(data.X_p, data.X_q, nu).delta[0]:.3f}, certified"
        )
        assert (line.get_attribute("d") != before) == bool(keys)
    phone.press("[name=b]", "End")
    phone.press("[name=share]", "End")
    expect(phone.locator("#fit")).to_contain_text(re.compile("No maximiser|DataWarning"))


def test_the_front_page_agrees_with_its_sliders_after_back(site, phone):
    phone.goto((site / "index.html").as_uri())
    phone.press("[name=b]", "ArrowLeft")
    phone.evaluate(
        "addEventListener('unload', () => {})"
    )  # so that the page is not kept alive, but loaded again
    phone.goto((site / "search.html").as_uri())
    phone.go_back()
    expect(phone.locator("#fit")).to_contain_text("certified")
    b = phone.evaluate("FITS.stops.b[explorer.elements.b.value]")
    data = dre.datasets.outlier_setting(b)
    expect(phone.locator("[name=b] + output")).to_have_text(str(b))
    expect(phone.locator("#fit")).to_contain_text(f"δ = {dre.fit(data.X_p, data.X_q, 0.8).delta[0]:.3f}")


def test_search_finds_an_attribute(site, phone):
    phone.goto(f"{(site / 'search.html').as_uri()}?q=set_aside")
    expect(phone.locator("#search-results a[href$='#dre_cvx.Solution.set_aside']")).to_be_visible()


def test_search_finds_the_manual_the_course_and_the_reference(site, phone):
    phone.goto(f"{(site / 'search.html').as_uri()}?q=bootstrap")
    for place in ["docs/inference", "notebooks/", "api/functions"]:
        expect(phone.locator(f"#search-results a[href*='{place}']").first).to_be_visible()


def test_a_lesson_has_its_pictures_and_keeps_its_solutions_folded(site, phone):
    phone.goto((site / "notebooks/01_quick_start.html").as_uri())
    assert phone.locator(".cell_output img").first.evaluate("image => image.naturalWidth") > 500
    expect(phone.locator(".dre-run")).to_be_hidden()
    solution = phone.locator("details", has_text=re.compile(r"^\s*Solution")).first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_be_visible()
