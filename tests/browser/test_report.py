import pytest

from dre_cvx import claims


@pytest.mark.slow
def test_the_report_fits_a_phone_and_its_failure_is_in_sight(browser):
    @claims.claim("False")
    def false():
        yield claims.at_most("a quantity with a rather long description", 3, 2)

    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.set_content(claims.verify("Proof of Lemma 3", false, quick=True).to_html())
    page.get_by_role("link", name="✗ False: failed").click()
    cell = page.get_by_role("cell", name="FAILS").bounding_box()
    assert 0 < cell["x"] + cell["width"] < 360
    assert 0 < cell["y"] < 700
    assert page.evaluate("document.documentElement.scrollWidth") <= 360  # a scroll bar may take some
