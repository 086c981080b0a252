"""Sphinx's settings. The site loads nothing from the network."""

import dre_cvx

project, release = "dre_cvx", dre_cvx.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinxcontrib.katex"]
default_role = "py:obj"

html_theme, html_title, html_css_files = "furo", f"dre_cvx {release}", ["site.css"]
html_show_copyright = False

myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
nb_execution_mode = "off"  # the stored outputs; the tests run the notebooks

# MathML needs none of KaTeX's fonts, which would come from the network.
katex_options, katex_css_path = 'output: "mathml"', "site.css"

autodoc_typehints, autodoc_member_order, autosummary_generate = "none", "bysource", False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
