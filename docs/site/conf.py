"""Sphinx's settings. The site loads nothing from the network."""

import re

import dre_cvx

project, release = "dre_cvx", dre_cvx.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
default_role = "py:obj"

html_theme, html_title, html_css_files = "furo", f"dre_cvx {release}", ["site.css"]
html_show_copyright = False
html_show_search_summary = False  # a page opened from a folder may not fetch the others

myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
nb_execution_mode = "off"  # the stored outputs; the tests run the notebooks

# Jupyter's copy of MathJax, which `build` puts beside the pages, has only this font.
mathjax_path, myst_update_mathjax = "mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full", False
mathjax2_config = {
    "HTML-CSS": {
        "scale": 88,
        # Or a phone would show half of a formula. The rest of the width is for its number.
        "linebreaks": {"automatic": True, "width": "78% container"},
        "availableFonts": [],
        "imageFont": None,
        "preferredFont": None,
        "webFont": "STIX-Web",
    },
    "fast-preview": {"disabled": True},  # it would set every formula twice
    "messageStyle": "none",
}

autodoc_typehints, autodoc_member_order, autosummary_generate = "none", "bysource", False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"


def setup(app):
    app.connect("autodoc-process-docstring", drop_attributes, priority=0)


def drop_attributes(app, what, name, value, options, lines):
    """`reference` writes that section's entries itself."""
    lines[:] = re.sub(r"(?ms)^Attributes\n-+\n.*?(?=^\w[\w ]*\n-+$|\Z)", "", "\n".join(lines)).split("\n")
