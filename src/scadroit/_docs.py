"""Descriptions of the parameters that many public functions share."""

import re
from collections.abc import Callable
from typing import Any

_SHARED = {
    "capture": "Chance that a molecule is kept.",
    "copy": "Return a copy, and leave `data` unchanged.",
    "data_cells": "Cells with raw counts, in memory, backed or as a Dask array.",
    "data_result": "An object that :func:`~scadroit.tl.deconvolve` has written to.",
    "gene_symbols": "Column of `var` to match by. By default, the names or the column that match best.",
    "groupby_cells": "Column of `obs` with each cell's type. Unlabelled and empty cells are left out.",
    "groups": 'Estimated types to add up for a column of the truth, as in `{"T cells": ["CD4 T", "CD8 T"]}`.',
    "key": "Key of the result.",
    "layer": "Layer that holds the counts, if not `X`.",
    "layer_moved": "Layer that holds the counts, if they have moved since the fit.",
    "mask_obs_cells": "Cells to use, as a boolean array or the name of a boolean column.",
    "mod": "Modality of a MuData, or table of a SpatialData.",
    "n_jobs": "Number of threads. By default, all cores.",
    "rng": "Seed or NumPy generator.",
    "use_raw": "Read `.raw`, which is otherwise never touched.",
}
_PLACEHOLDER = re.compile(r"^( *)(\w+): \{(\w+)\}$", re.MULTILINE)


def shared_docs[F: Callable[..., Any]](function: F) -> F:
    """Fill in each line of the docstring that names a parameter and its shared text, as in `layer: {layer_moved}`."""
    function.__doc__ = _PLACEHOLDER.sub(
        lambda line: f"{line[1]}{line[2]}\n{line[1]}    {_SHARED[line[3]]}", function.__doc__ or ""
    )
    return function
