from __future__ import annotations

from scadroit._docs import shared_docs
from scadroit._inputs.alignment import align, describe
from scadroit._inputs.containers import Container, prepare_to_write, resolve
from scadroit._inputs.values import Expression
from scadroit._storage.formats import REFERENCE, check_key, stored_keys, without_none
from scadroit._storage.references import ReferenceLike, has_own_reference, load_reference, write_reference


@shared_docs
def match_genes(
    data: Container,
    reference: ReferenceLike,
    *,
    reference_key: str | None = None,
    gene_symbols: str | None = None,
    mod: str | None = None,
    copy: bool = False,
) -> Container | None:
    """Match gene identifiers, print what matched, and attach the reference.

    Afterwards :func:`~scadroit.tl.deconvolve` needs no `reference`. No name is changed on either side.

    Parameters
    ----------
    data
        The mixtures.
    reference
        An object that :func:`~scadroit.tl.adroit_reference` has written to, a DataFrame of genes by types, or the path
        of either.
    reference_key
        Which reference to use, if the object has several. It is attached under the same key.
    gene_symbols: {gene_symbols}
    mod: {mod}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, this slot is written:

    `.uns["adroit"]`
        The whole reference, and the report under `"matching"`.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.pp.match_genes(bulk, cells)  # doctest: +ELLIPSIS
    3,000 genes are shared ...
    >>> sa.tl.deconvolve(bulk)
    """
    target = resolve(data, mod, lambda table: not has_own_reference(table.adata))
    if not copy:
        prepare_to_write(target.adata)
    summary, key = load_reference(reference, reference_key)
    check_key(target.adata, key, REFERENCE)
    if key in stored_keys(target.adata, REFERENCE) and "matching" not in target.adata.uns[key]:
        raise ValueError(
            f"The first argument holds its own reference under {key!r}, which would be lost. Pass the mixtures first."
        )
    expression = Expression(target.adata, None, False, "scadroit.pp.match_genes(data, ...")
    report = align(expression, summary, gene_symbols=gene_symbols).report
    target = target.for_writing(copy=copy)
    write_reference(target.adata, summary, key, whole=True)
    target.adata.uns[key] |= without_none({"matching": report, "gene_symbols": gene_symbols})
    print(describe(report))
    return target.container if copy else None
