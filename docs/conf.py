"""Sphinx settings. The build needs no network, so there are no links into other projects' inventories."""

import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

HERE = Path(__file__).parent

project = "scadroit"
author = "The scadroit developers"
project_copyright = author
version = release = installed_version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_copybutton"]
exclude_patterns = ["_build"]
default_role = "literal"
nitpicky = True
nitpick_ignore_regex = [("py:.*", r"(anndata|matplotlib|pandas|scanpy|squidpy|statsmodels)\..*")]

autodoc_typehints = "none"  # most are private aliases, and each parameter's text says what it takes
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_custom_sections = [("Returns", "notes_style")]  # prose and a list of slots, not NumPy's names and types

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# Sphinx reads only below this folder, and a symbolic link would not survive a checkout on Windows.
shutil.copytree(
    HERE.parent / "notebooks", HERE / "generated" / "notebooks", ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True
)
nb_execution_mode = "force"
nb_execution_timeout = 300
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_merge_streams = True
nb_output_stderr = "remove"  # other libraries' deprecation notes, with the paths of the machine that built them

html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"navbar_persistent": []}  # the sidebar has a search button already
html_static_path = ["_static"]
html_css_files = ["custom.css"]
copybutton_exclude = ".linenos, .gp, .go"
