from __future__ import annotations

from anndata import AnnData

from scadroit._docs import shared_docs
from scadroit._inputs.containers import Container, resolve
from scadroit._storage.references import as_anndata, load_reference


@shared_docs
def reference(data: Container, *, key: str | None = None, mod: str | None = None) -> AnnData:
    """Give the reference as an AnnData with no cells, to save and reuse.

    Parameters
    ----------
    data
        An object that :func:`~scadroit.tl.adroit_reference` or :func:`~scadroit.pp.match_genes` has written to.
    key
        Which reference to take, if the object has several.
    mod: {mod}

    Returns
    -------
    An AnnData with the slots that :func:`~scadroit.tl.adroit_reference` writes and the genes' identifiers. It holds
    no single cell, but it does hold the donors' names and their summed counts.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells = sa.datasets.pancreas_cells()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.get.reference(cells).n_obs
    0
    """
    return as_anndata(*load_reference(data if mod is None else resolve(data, mod).adata, key))
