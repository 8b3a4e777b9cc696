from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scadroit._blocks.block import column_sums
from scadroit._blocks.threads import thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container
from scadroit._messages import MissingError, listing
from scadroit._storage.models import read_fit
from scadroit._storage.results import DEFAULT_KEY, read_result


@shared_docs
def residuals(
    data: Container,
    samples: str | Sequence[str] | None = None,
    *,
    layer: str | None = None,
    key: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Compare each gene in the mixtures with what the reference predicts, before any platform correction.

    The genes most in excess are the markers of a type that the reference lacks, or else those that the mixtures'
    platform captures better.

    Parameters
    ----------
    data: {data_result}
    samples
        Names of the rows to add up. By default, all.
    layer: {layer_moved}
    key: {key}
    mod: {mod}
    n_jobs: {n_jobs}

    Returns
    -------
    A row for each usable gene, the one most in excess first, with these columns:

    `observed`, `fitted`
        Counts per million over the usable genes.
    `excess`
        The log2 ratio of the two, after adding to both what a few molecules of either side would give, so that
        barely measured genes do not lead.
    `used`
        Whether the method fitted the gene.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, "cell_type", mask_obs=cells.obs["cell_type"] != "alpha")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> "GCG" in sa.get.residuals(bulk).index[:5]
    True
    """
    fit = read_fit(read_result(data, key, mod), layer, "scadroit.get.residuals(data, ...", thread_count(n_jobs))
    if samples is not None:
        wanted = pd.Index([samples] if isinstance(samples, str) else samples)
        names = fit.result.proportions.index[fit.rows.index]
        if len(unknown := wanted.difference(names)) or not len(wanted):
            raise MissingError(
                f"samples= names {listing(unknown)}, but takes .obs_names of rows that have an estimate."
            )
        fit = fit.take(names.isin(wanted))
    usable = fit.genes >= 0
    observed = fit.rows.sum(column_sums, fit.scales)[usable]
    rna = fit.depths @ fit.rna / fit.depths.sum()
    fitted = rna @ fit.profiles[:, usable]
    floor = 1e6 * (5 / max(observed.sum(), 1) + 5 * rna @ (1 / fit.record["n_molecules"]))
    observed, fitted = 1e6 * observed / max(observed.sum(), 1e-30), 1e6 * fitted / fitted.sum()
    table = {
        "observed": observed,
        "fitted": fitted,
        "excess": np.log2((observed + floor) / (fitted + floor)),
        "used": fit.weights.any(axis=1)[usable],
    }
    return pd.DataFrame(table, fit.expression.var.index[usable]).sort_values("excess", ascending=False, kind="stable")
