"""The default's proportions on the bundled data. A change that moves them is a change of method: pin them again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scadroit as sa


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["bulk", "slide"])
def test_the_default_gives_the_pinned_proportions(name):
    pinned = pd.read_csv(Path(__file__).with_name("pinned_proportions.csv"), index_col=[0, 1]).loc[name]
    cells, mixed = sa.datasets.pancreas_cells(), getattr(sa.datasets, f"pancreas_{name}")()
    sa.tl.adroit_reference(cells, "cell_type", sample_key="donor")
    sa.tl.deconvolve(mixed, cells)
    np.testing.assert_allclose(mixed.obsm["proportions"].loc[pinned.index, pinned.columns], pinned, atol=2e-3)
