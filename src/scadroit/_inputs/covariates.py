"""Read the covariates that a formula names, as a matrix of numbers."""

import re

import numpy as np
import pandas as pd

from scadroit._inputs.containers import Target
from scadroit._messages import MissingError, choices, listing

MIN_REPLICATES = 3
_MAX_LEVELS = 200
# A column in Q('...'), or a bare name that is neither a function nor a keyword. Other text in quotes is passed over.
_WORD = re.compile(r"""Q\(\s*(['"])(?P<quoted>.*?)\1|(['"]).*?\3|(?<![\w.])(?P<bare>\w++)(?!\(|\s*=[^=])""")


def design_matrix(target: Target, terms: str, rows: np.ndarray) -> pd.DataFrame:
    """Give the design of the right side of a formula, indexed by those of `rows` that have every covariate."""
    from statsmodels.formula.api import ols

    if terms in target.obs_columns and not terms.isidentifier():
        terms = f"Q({terms!r})"
    words = {match["quoted"] or match["bare"] for match in _WORD.finditer(terms)}
    named = [name for name in target.obs_columns if name in words]
    frame = _complete_rows(target, named, rows)
    for name, column in frame.select_dtypes("category").items():
        if len(column.cat.categories) > _MAX_LEVELS:
            raise ValueError(
                f"{name!r} is text with {len(column.cat.categories):,} different values. If they are numbers, convert "
                "them with pandas.to_numeric. If they name donors, pass the column as sample_key=."
            )
    try:
        model = ols(f"_share ~ {terms}", frame.assign(_share=0.0), eval_env=0)
    except Exception as error:  # noqa: BLE001 - each of statsmodels' formula engines has its own kind
        unknown = re.search(r"name '(\w+)' is not defined", str(error))
        raise MissingError(
            f"The formula {terms!r} cannot be used: {str(error).splitlines()[0]}. Write it as in '~ hba1c + age', "
            f"with Q('...') around names that hold spaces. The columns of .obs are "
            f"{choices(unknown[1] if unknown else terms, target.obs_columns)}."
        ) from None
    return pd.DataFrame(model.exog, model.data.row_labels, model.exog_names)


def ordered_covariate(target: Target, name: str, rows: np.ndarray) -> pd.DataFrame:
    """Give one column as numbers in its own order, indexed by those of `rows` that have a value."""
    if name not in target.obs_columns and not name.isidentifier():
        raise ValueError(
            f"A rank test takes one column of .obs and cannot adjust for others, but the formula is {name!r}. "
            "Name one column, or use method='regression'."
        )
    column = _complete_rows(target, [name], rows)[name]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(np.float64).to_frame()
    levels = column.cat.categories
    if not column.cat.ordered and pd.api.types.is_numeric_dtype(levels):
        return column.astype(np.float64).to_frame()
    if not column.cat.ordered and len(levels) > 2:
        raise ValueError(
            f"The groups of {name!r} ({listing(levels)}) have no order. Give them one with "
            "pandas.Categorical(values, categories=[...], ordered=True), or use method='regression'."
        )
    return column.cat.codes.astype(np.float64).to_frame(name if column.cat.ordered else f"{name}[T.{levels[-1]}]")


def check_design(design: pd.DataFrame, n_replicates: int, replicates: str) -> None:
    """Refuse a design whose terms cannot all be tested. `replicates` says what those are, such as donors."""
    terms, values = design.columns.drop("Intercept", errors="ignore"), design.to_numpy()
    if not len(terms):
        raise ValueError("The formula names no covariate. Write it as in '~ hba1c + age'.")
    if len(infinite := design.columns[~np.isfinite(values).all(axis=0)]):
        raise ValueError(f"{listing(infinite)} has infinite values. Set them to NaN to leave those samples out.")
    if n_replicates < MIN_REPLICATES or len(design) <= design.shape[1]:
        raise ValueError(
            f"{n_replicates} {replicates} are too few to test {listing(terms)}: it takes at least {MIN_REPLICATES}, "
            "and more than the model has coefficients. Use fewer terms, and convert numbers that are stored as text "
            "with pandas.to_numeric."
        )
    if np.linalg.matrix_rank(values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)) < design.shape[1]:
        raise ValueError(
            f"The effects of {listing(terms)} cannot be told apart, as one follows from the others. Leave one out."
        )


def _complete_rows(target: Target, names: list[str], rows: np.ndarray) -> pd.DataFrame:
    columns = {name: target.obs_column(name, "formula").array[rows] for name in names}
    frame = pd.DataFrame(columns, index=rows).dropna()
    if frame.empty and names:
        raise ValueError(f"No row has both proportions and a value in {listing(names)}. Check for missing values.")
    for name, column in frame.items():
        if column.nunique() < 2:
            raise ValueError(f"{name!r} is the same in every row that can be used. Leave it out of the formula.")
        numeric = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
        frame[name] = column.astype(np.float64) if numeric else column.astype("category").cat.remove_unused_categories()
    return frame
