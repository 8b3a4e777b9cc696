import os

import pytest
import toy
from hypothesis import settings

import scadroit as sa

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def cells():
    """Toy cells that hold a reference."""
    adata = toy.cells()
    sa.tl.adroit_reference(adata, "cell_type", sample_key="donor")
    return adata


@pytest.fixture
def bulk():
    return toy.mixtures()
