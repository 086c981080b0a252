"""Build the documentation site, with warnings as errors: python -m docs.site.build DIR"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

from jupyter_server_mathjax.app import STATIC_ASSETS_PATH
from sphinx.cmd.build import build_main

from . import frames, reference

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
MANUAL = ["your-data", "inference", "losses", "maths", "methods", "structured-solver", "extending", "claims"]
PROJECT = ["benchmarks", "upgrading", "architecture"]


def gather(source):
    """The pages keep their places, so that the same links work in the repository and on the site."""
    for page in [*ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]:
        (source / page.parent.name).mkdir(exist_ok=True)
        shutil.copy(page, source / page.parent.name)
    shutil.copytree(HERE / "static", source / "static")
    shutil.copytree(STATIC_ASSETS_PATH, source / "static" / "mathjax")
    frames.write(source / "static" / "frames.js")
    contents = {
        "Manual": [f"docs/{name}" for name in MANUAL],
        "Course": [f"notebooks/{page.stem}" for page in sorted(ROOT.glob("notebooks/*.ipynb"))],
        "Reference": reference.write(source),
        "Project": [f"docs/{name}" for name in PROJECT],
    }
    (source / "index.md").write_text(front_page(contents), encoding="utf-8")


def front_page(contents):
    """The README, with the explorer in place of its picture."""
    explorer = f"```{{raw}} html\n{(HERE / 'explorer.html').read_text(encoding='utf-8')}```"
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    opening, rest = re.sub(r"!\[.*\)\n", "", readme).split("\n```", 1)
    trees = [
        "\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```"])
        for caption, pages in contents.items()
    ]
    return "\n\n".join([opening, explorer, f"```{rest}", *trees])


def build(target):
    """Sphinx's exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch) / "source").mkdir()
        gather(source)
        options = [
            "--fail-on-warning",
            "--quiet",
            "--conf-dir",
            HERE,
            "--doctree-dir",
            Path(scratch) / "trees",
        ]
        return build_main(
            [*map(str, [*options, "-D", f"html_static_path={source / 'static'}", source, target])]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the documentation site.")
    parser.add_argument("directory", type=Path, metavar="DIR", help="open DIR/index.html afterwards")
    raise SystemExit(build(parser.parse_args().directory))
