from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from tqdm import tqdm

from scadroit._blocks.threads import progress_options, serial_blas, thread_count
from scadroit._docs import shared_docs
from scadroit._inputs.alignment import align, describe
from scadroit._inputs.containers import Container, Target, prepare_to_write, resolve
from scadroit._inputs.fractions import CellSizes, conversion, rna_per_cell
from scadroit._inputs.libraries import (
    MAX_LIBRARIES,
    Library,
    chosen_rows,
    count_expressed,
    open_libraries,
    split_libraries,
)
from scadroit._inputs.values import Expression
from scadroit._messages import listing, logger, option, warn
from scadroit._methods import DEFAULT_METHOD, METHODS
from scadroit._methods._method import Fractions, Method
from scadroit._methods._solve import fit_library, solve
from scadroit._spatial.libraries import own_library_key
from scadroit._storage.formats import RESULT, check_key, without_none
from scadroit._storage.models import model_entries
from scadroit._storage.references import ReferenceLike, has_own_reference
from scadroit._storage.results import DEFAULT_KEY, read_result, write_result
from scadroit._storage.verdict import log_verdict
from scadroit.tl._choose_reference import CellTypes, choose_reference, default_fractions, type_entries
from scadroit.tl._findings import contradiction, lookalike_table, refuse_unsupported, support_table, unknown_table


@shared_docs
def deconvolve(
    data: Container,
    reference: ReferenceLike | None = None,
    *,
    method: str = DEFAULT_METHOD,
    reference_key: str | None = None,
    cell_types: CellTypes | None = None,
    genes: Sequence[str] | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    gene_symbols: str | None = None,
    mask_obs: str | np.ndarray | pd.Series | None = None,
    mask_var: str | np.ndarray | pd.Series | None = None,
    fractions: Fractions | None = None,
    cell_sizes: CellSizes | None = None,
    library_key: str | Literal[False] | None = None,
    options: Mapping[str, Any] | None = None,
    check: bool = True,
    key_added: str = DEFAULT_KEY,
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Container | None:
    """Estimate the cell-type proportions of every sample or spot.

    Parameters
    ----------
    data
        Mixtures as rows, in counts, CPM or TPM: in memory, backed or as a Dask array.
    reference
        An object that :func:`~scadroit.tl.adroit_reference` has written to, a DataFrame of genes by types, or the path
        of either. By default, the reference that :func:`~scadroit.pp.match_genes` attached, or the one in another
        modality.
    method
        `"likelihood"`, `"adroit"`, `"cscd"`, `"bisque"` or `"nnls"`.
    reference_key
        Which reference to use, if the object has several.
    cell_types
        Types to fit: by default all, except clusters of empty droplets. Or types to pool before the fit, as in
        `{"T": ["CD4", "CD8"]}`, beside which the others stay.
    genes
        Genes to fit, in place of the method's own choice.
    layer
        Layer that holds the values, if not `X`.
    use_raw: {use_raw}
    gene_symbols: {gene_symbols}
    mask_obs
        Rows to fit, as a boolean array or the name of a boolean column. Spots with `obs["in_tissue"] == 0` are never
        fitted.
    mask_var
        Genes that the method may choose from.
    fractions
        Report fractions of `"cells"`, or of `"rna"`. By default cells, but RNA with a table as the reference.
    cell_sizes
        RNA per cell of each type, in any unit, in place of the estimate from the reference's total counts.
    library_key
        Column of `obs` that names slides or batches. Each is fitted as in a run of its own. By default, the slides
        that the object itself names, as Scanpy, Squidpy and SpatialData do. `False` fits all rows as one.
    options
        Settings of the method. The default takes the switches `denoise`, `correct_platform` and `adapt`. AdRoit takes
        `variability` (`"auto"`, `"mixtures"`, `"donors"` or `"bootstrap"`) and `ridge`, and CSCD takes
        `min_detection_difference`.
    check
        Refuse mixtures that the reference's markers show to be of another tissue, or transformed.
    key_added
        Key of the result, so that several can sit on one object.
    mod: {mod}
    n_jobs: {n_jobs}
    copy: {copy}

    Returns
    -------
    `None`, or the copy. With the default key, these slots are written:

    `.obsm["proportions"]`
        Rows by cell types. A row sums to 1, or is NaN if it was left out or has no usable counts.
    `.obs["proportions_fit"]`
        How closely the reference's profiles reproduce each row before any platform correction, from 0 to 1.
    `.obs["proportions_unexplained"]`
        The share of each row's RNA that comes from types that the reference lacks. The proportions are of the rest.
    `.obs["proportions_outlier"]`
        Whether the row is so unlike the others that nothing was learned from it.
    `.obs["proportions_total"]`
        The sum of the row's values.
    `.uns["proportions"]`
        Method, parameters, the gene-matching report, labels, colours, the `"lookalikes"` that these data cannot tell
        apart, each type's `"support"`, and the markers of the `"unknown"` types.
    `.varm["proportions_genes"]`, `"proportions_profiles"`, `"proportions_weights"`, `"proportions_factors"`
        The model: matched genes, the reference's CPM, and each library's weights and platform factors, which
        `"proportions_platform"` has for all genes. The default method adds `"proportions_adapted"` and
        `"proportions_dispersions"`.

    Intervals, calibration and calls of an earlier fit under the same key are deleted.

    Examples
    --------
    >>> import scadroit as sa
    >>> cells, bulk = sa.datasets.pancreas_cells(), sa.datasets.pancreas_bulk()
    >>> sa.tl.adroit_reference(cells, groupby="cell_type", sample_key="donor")
    >>> sa.tl.deconvolve(bulk, cells)
    >>> bulk.obsm["proportions"].mean().idxmax()
    'beta'
    """
    target = resolve(data, mod, lambda table: not has_own_reference(table.adata))
    check_key(target.adata, key_added, RESULT)
    if not copy:
        prepare_to_write(target.adata)
    chosen = _choose_method(method, options or {})
    n_threads = thread_count(n_jobs)
    summary, reference_key, attached_symbols = choose_reference(target, reference, reference_key, cell_types)
    fractions = fractions or default_fractions(summary, cell_sizes)
    sizes = rna_per_cell(summary, cell_sizes, chosen)
    conversion(summary, sizes, chosen.fractions, fractions)  # refuses before any work
    expression = Expression(target.adata, layer, use_raw, "scadroit.tl.deconvolve(data, ...")
    if use_raw and mask_var is not None:
        raise ValueError("mask_var describes .var, not the genes of .raw. With use_raw=True, pass genes= instead.")
    mask = chosen_rows(target, mask_obs)
    if library_key is None:
        library_key = _slides_to_part(target, mask)
    library_key = library_key or None
    rows_by_library = split_libraries(target, mask, library_key)
    alignment = align(
        expression,
        summary,
        gene_symbols=gene_symbols or attached_symbols,
        mask_var=None if mask_var is None else target.mask(mask_var, "var"),
        genes=genes,
    )
    libraries = open_libraries(expression, alignment, rows_by_library, n_threads)
    matching = alignment.report | {"n_expressed": count_expressed(libraries)}
    logger.info(describe(matching))

    fits, solutions, to_rna, size_factors = {}, [], [], []
    with serial_blas():
        for library in tqdm(libraries, **progress_options("Fitting") | {"unit": "library", "disable": not library_key}):
            fit = fits[library.name] = fit_library(library.problem, chosen)
            if check:
                expression.check_range(library.problem)
                refuse_unsupported(fit, library.name if library_key else None)
            # The count model's amounts are the mixtures' own reads, of which a cell gives more or fewer.
            size_factors.append(fit.learned.size_factors ** (fit.model.learned is not None and cell_sizes is None))
            own_sizes = None if sizes is None else sizes * size_factors[-1]
            to_fractions = conversion(summary, own_sizes, chosen.fractions, fractions)
            of_amounts = conversion(summary, own_sizes, chosen.fractions, chosen.fractions if sizes is None else "rna")
            solutions.append(solve(fit, to_fractions, of_amounts))
            to_rna.append(of_amounts / to_fractions)
    in_order = partial(_in_row_order, target.adata.n_obs, libraries)
    per_row = {
        name: in_order([getattr(part, name) for part in solutions]) for name in ("proportions", "fit", "unexplained")
    }
    per_row["outlier"] = in_order([fit.outliers for fit in fits.values()]) == 1
    per_row["total"] = in_order([library.totals for library in libraries])
    if per_row["outlier"].any():
        warn(
            f"{listing(target.adata.obs_names[per_row['outlier']])} did not shape the fit: they differ from the other "
            "rows as another tissue or assay does. Their own proportions are unreliable; fit them on their own."
        )
    if n_failed := int(np.isnan(per_row["proportions"][mask, 0]).sum()):
        warn(f"{n_failed:,} of {mask.sum():,} rows have no counts in the genes used, so their proportions are NaN.")

    column_genes = np.where(np.append(alignment.usable, False)[alignment.targets], alignment.targets, -1)
    per_gene, model = model_entries(alignment.reference, column_genes, expression.var.index, fits)
    model |= {"to_rna": np.array(to_rna)} | ({"varm": per_gene} if use_raw else {})
    params = {
        "reference_key": reference_key,
        "layer": layer,
        "use_raw": use_raw,
        "gene_symbols": gene_symbols,
        "fractions": fractions,
        "library_key": library_key,
    }
    record = {
        "method": method,
        "params": without_none(params) | fits[libraries[0].name].model.params,
        **type_entries(summary),
        "cell_sizes": None if sizes is None else sizes * np.mean(size_factors, axis=0),
        "matching": matching | {"n_used": int((per_gene["weights"] > 0).any(axis=1).sum())},
        "n_without_estimate": n_failed,
        "lookalikes": lookalike_table(list(fits.values())),
        "support": support_table(
            list(fits.values()), pd.DataFrame(per_row["proportions"], copy=False).mean().to_numpy()
        ),
        "contradiction": next(filter(None, map(contradiction, fits.values())), None),
        "unknown": unknown_table(fits, per_row["unexplained"]),
        "model": model,
    }
    target = target.for_writing(copy=copy)
    write_result(target.adata, key_added, without_none(record), per_row, {} if use_raw else per_gene)
    log_verdict(read_result(target.adata, key_added, None))
    return target.container if copy else None


def _slides_to_part(target: Target, mask: np.ndarray) -> str | None:
    """Give the column in which the object names its slides, if the chosen rows lie on several."""
    column = own_library_key(target)
    slides = pd.Series() if column is None else target.obs_column(column, "library_key")[mask]
    return column if slides.notna().all() and 1 < slides.nunique() <= MAX_LIBRARIES else None


def _in_row_order(n_rows: int, libraries: list[Library], parts: list[np.ndarray]) -> np.ndarray:
    if len(parts[0]) == n_rows:
        return parts[0]
    values = np.full((n_rows, *parts[0].shape[1:]), np.nan)
    for library, part in zip(libraries, parts, strict=True):
        values[library.index] = part
    return values


def _choose_method(name: str, options: Mapping[str, Any]) -> Method:
    if name not in METHODS:
        raise ValueError(option("method", name) + f" is unknown. Choose from {listing(METHODS)}.")
    method = METHODS[name]
    accepted = list(inspect.signature(method.fit).parameters)[1:]
    if unknown := [option for option in options if option not in accepted]:
        raise ValueError(
            option("method", name) + f" has no option {listing(unknown)}. Its options are: {listing(accepted)}."
        )
    return replace(method, fit=partial(method.fit, **options))
