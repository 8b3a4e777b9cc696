from __future__ import annotations

import numpy as np
import pandas as pd

from scadroit._blocks.block import column_sums
from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._model.settings import Settings
from scadroit._model.support import marker_support
from scadroit._storage.models import read_fit
from scadroit._storage.results import DEFAULT_KEY, read_result


@shared_docs
def support(
    data: Container,
    *,
    per_gene: bool = False,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Say for each type how far its own markers bear out its share.

    A type's markers are its 20 most specific genes in the reference. Their level in the mixtures is compared with the
    level that the estimated shares imply, before any platform correction.

    Parameters
    ----------
    data: {data_result}
    per_gene
        Give the markers themselves, and not their summary.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}

    Returns
    -------
    A row for each type, with these columns:

    `share`
        Its mean proportion.
    `support`
        The median of observed over expected among its markers. Near 1 or above, they bear the share out. Below 0.35,
        something else has been counted as this type. It is NaN for a type that has no markers among the genes.
    `n_markers`
        The number of those.

    With `per_gene`, a row for each marker: `cell_type`, `gene`, and `observed` and `expected` in counts per million.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> bool(0.5 < sa.get.support(bulk).loc["beta", "support"] < 2)
    True
    """
    fit = read_fit(read_result(data, key, mod), layer, "scadroit.get.support(data, ...", thread_count(n_jobs))
    types, totals = fit.result.proportions.columns, fit.rows.sum(column_sums, fit.scales) * (fit.genes >= 0)
    rna = (fit.depths * (1 - fit.unexplained)) @ fit.rna
    found = marker_support(totals, rna, fit.profiles.astype(np.float32), fit.record["n_molecules"], Settings())
    if not per_gene:
        table = {
            "share": fit.result.proportions.mean(),
            "support": found.ratios,
            "n_markers": found.specific.sum(axis=1),
        }
        return pd.DataFrame(table, types)
    to_cpm = 1e6 / max(totals.sum(), 1)
    markers = {
        "cell_type": pd.Categorical.from_codes(np.nonzero(found.specific)[0], types),
        "gene": fit.expression.var.index[found.genes[found.specific]],
        "observed": to_cpm * found.observed[found.specific],
        "expected": to_cpm * found.expected[found.specific],
    }
    return pd.DataFrame(markers)
