"""The layers, the conventions of public functions, and what importing costs."""

import ast
import inspect
import json
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest

import scadroit as sa
from scadroit._methods import METHODS

ROOT, PACKAGE = Path(__file__).parents[1], Path(sa.__file__).parent
LAYERS = [
    {"cli", "datasets", "io"},
    {"pl"},
    {"tl", "pp", "get", "sim", "metrics"},
    {"_spatial"},
    {"_storage"},
    {"_inputs", "_tables"},
    {"_methods", "_changes"},
    {"_model"},
    {"_reference"},
    {"_blocks"},
    {"_messages", "_docs"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in sorted(layer)}
CONTAINER_LIBRARIES = {"anndata", "mudata", "spatialdata", "scanpy", "squidpy"}
PUBLIC = {
    f"{space}.{name}": getattr(getattr(sa, space), name) for space in sa.__all__ for name in getattr(sa, space).__all__
}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
# All others that take `data` read something that one of these has stored.
START_FROM_COUNTS = {
    "tl.adroit_reference",
    "tl.deconvolve",
    "tl.cross_validate",
    "pp.match_genes",
    "sim.pseudobulk",
    "sim.spots",
}


def imports(folder):
    """Give each file with the parts of each name that it imports, also inside functions."""
    for path in [*(PACKAGE / folder).rglob("*.py"), *PACKAGE.glob(f"{folder}.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), f"scadroit.{folder}")
                yield from ((path.name, [*module.split("."), alias.name]) for alias in node.names)


def test_every_folder_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(DEPTH) - LAYERS[-1]


@pytest.mark.parametrize("folder", DEPTH)
def test_imports_point_down(folder):
    own = [(file, parts) for file, parts in imports(folder) if parts[0] == "scadroit"]
    # A bare `import scadroit` reaches every layer.
    assert not [(file, parts) for file, parts in own if (DEPTH[parts[1]] if parts[1:] else 0) < DEPTH[folder]]


@pytest.mark.parametrize("folder", ["_methods", "_changes", "_model", "_reference", "_blocks"])
def test_the_numerical_layers_know_no_containers(folder):
    assert not [(file, parts) for file, parts in imports(folder) if parts[0] in CONTAINER_LIBRARIES]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    positional = [parameter for parameter in parameters.values() if parameter.kind != parameter.KEYWORD_ONLY]
    assert len(positional) <= 3
    assert all(parameter.kind == parameter.POSITIONAL_OR_KEYWORD for parameter in positional)
    if "data" in parameters:
        assert positional[0].name == "data"
        assert parameters["mod"].default is None
        assert ("key" in parameters) == (name not in START_FROM_COUNTS)
    if "copy" in parameters:
        assert parameters["copy"].default is False
    if name.startswith("pl."):
        assert parameters["ax"].default is parameters["show"].default is None
    assert not parameters.keys() & {"inplace", "random_state", "seed", "save"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring(name):
    parts = re.split(r"^(\w+)\n-+\n", inspect.getdoc(FUNCTIONS[name]), flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    headings = re.findall(r"^\w.*", sections.get("Parameters", ""), re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(headings))) == set(inspect.signature(FUNCTIONS[name]).parameters)
    assert sections["Returns"].strip()
    assert f"sa.{name}(" in sections["Examples"]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import scadroit", {"numpy", "anndata", "numba"}),
        ("from scadroit import *", {"scanpy", "statsmodels", "matplotlib.pyplot", "squidpy", "spatialdata"}),
    ],
)
def test_imports_are_light(statement, unwanted):
    command = [sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"]
    assert not unwanted & set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def test_the_api_page_lists_every_public_name():
    assert set(re.findall(r"^    (\w+\.\w+)$", page("api"), re.MULTILINE)) == set(PUBLIC)


def test_the_storage_page_names_every_slot(cells, bulk):
    sa.tl.deconvolve(bulk, cells)
    sa.tl.calibrate(bulk, bulk.obsm["truth"].iloc[:3])
    sa.tl.intervals(bulk)
    names = [*cells.uns["adroit"], *bulk.uns["proportions"], *bulk.uns["proportions"]["model"]]
    names += [f'varm["{name}"]' for name in (*cells.varm, *bulk.varm)]
    for slot in ("obs", "obsm"):
        names += [f'{slot}["{name}"]' for name in getattr(bulk, slot) if name.startswith("proportions")]
    assert not [name for name in names if f"`{name}`" not in page("storage")]


def test_the_guide_s_example_of_a_method_works(cells, bulk, monkeypatch):
    exec(re.search(r"```python\n(.*?)```", page("contributing"), re.DOTALL)[1], namespace := {})
    monkeypatch.setitem(METHODS, "weighted", namespace["METHOD"])
    sa.tl.deconvolve(bulk, cells, method="weighted", options={"power": 0.5})
    np.testing.assert_allclose(bulk.obsm["proportions"], bulk.obsm["truth"], atol=0.05)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_hold_no_outputs(path):
    assert not any(cell.get("outputs") for cell in json.loads(path.read_text(encoding="utf-8"))["cells"])
