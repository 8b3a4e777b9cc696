"""The default method: the count model's most likely proportions."""

from dataclasses import replace

from scadroit._methods._method import Method, Model
from scadroit._model.learning import learn
from scadroit._model.problem import Problem
from scadroit._model.settings import Settings
from scadroit._reference.cell_sizes import estimated_cell_sizes


def fit(
    problem: Problem,
    *,
    denoise: bool = True,
    correct_platform: bool = True,
    adapt: bool = True,
    settings: Settings | None = None,
) -> Model:
    """Learn the count model. The three switches are for users, and `settings` is for experiments."""
    steps = {"denoise": denoise, "correct_platform": correct_platform, "adapt": adapt}
    learned = learn(problem, replace(settings or Settings(), **steps))  # type: ignore[arg-type]
    factors = learned.factors[learned.genes] ** correct_platform
    return Model(learned.genes, learned.model.solve_types, 1 / learned.model.rows.linear, factors, steps, learned)


METHOD = Method(fit, "rna", estimated_cell_sizes)
