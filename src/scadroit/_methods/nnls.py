"""The baseline: plain non-negative least squares on the informative genes."""

import numpy as np

from scadroit._methods._informative import informative_genes
from scadroit._methods._least_squares import LeastSquares
from scadroit._methods._method import Method, Model
from scadroit._model.problem import Problem


def fit(problem: Problem) -> Model:
    """Use the types' mean counts as they are: no weights, no correction, no penalty."""
    genes, reference = informative_genes(problem), problem.reference
    ones = np.ones(len(genes))
    return Model(genes, LeastSquares.build(reference.mean[:, genes].T, ones, reference.cell_sizes), ones, ones)


METHOD = Method(fit, "rna")
