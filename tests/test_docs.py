"""The manual's examples run, its links resolve, and the README shows what is printed."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_shows_what_its_examples_print(capsys):
    exec("\n".join(examples(PAGES[0])), {})
    printed = capsys.readouterr().out.splitlines()
    shown = re.search(r"(?s)```text\n(.*?)\.\.\.\n```", PAGES[0].read_text(encoding="utf-8"))[1].splitlines()
    for line, expected in zip(printed, shown, strict=False):  # the bound depends on the rounding
        assert line.split("log-ratios within")[0] == expected.split("log-ratios within")[0]
    assert printed[-1].startswith("certified")
