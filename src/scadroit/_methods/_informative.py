"""The genes that AdRoit and plain least squares fit."""

import numpy as np

from scadroit._model.problem import Problem
from scadroit._reference.selection import select_genes

_MIN_SHARED = 0.8  # of the stored choice; with less, as on a targeted panel, genes are chosen again


def informative_genes(problem: Problem) -> np.ndarray:
    """Give the reference's selected genes that the mixtures have, or choose again if many are missing."""
    reference, genes = problem.reference, problem.genes
    if problem.genes_given:
        return genes
    shared = genes[reference.selected[genes]]
    if len(shared) < _MIN_SHARED * reference.selected.sum() or not len(shared):
        allowed = np.zeros(len(reference.selected), bool)
        allowed[genes] = True
        shared = np.flatnonzero(select_genes(reference, allowed, reference.params["genes"]))
    return shared if len(shared) >= len(reference.types) else genes
