"""Choose the default method's settings without one study at a time, and score them on that study.

The candidates are random: each of the most influential settings is up to three times higher or lower than its default.
"""

from dataclasses import replace
from unittest import mock

import cases
import field_cases
import numpy as np
import other_pairings
import pandas as pd
from common import blind_error, geometric_mean, parse, peers, prepared, show

from scadroit._model.settings import Settings

VARIED = [
    "marker_floor",
    "nearest_type_weight",
    "stray_cv",
    "factor_limit",
    "small_fold_inflation",
    "technical_inflation",
    "pseudocount",
    "surcharge",
    "type_variance",
    "factor_freedom",
    "half_belief_rows",
    "cell_scale_variance",
    "read_scale_variance",
    "closure_row_noise",
]


def candidate(rng):
    factors = dict(zip(VARIED, 3 ** rng.uniform(-1, 1, len(VARIED)), strict=True))
    return replace(
        Settings(), **{name: np.multiply(getattr(Settings, name), factors[name]).tolist() for name in VARIED}
    )


def with_studies(load):
    """Build a case, and note the studies that it reads: files whose names share their first distinctive word."""
    with mock.patch("anndata.read_h5ad", wraps=cases.ad.read_h5ad) as reader:
        pair = prepared(load)
    words = [call.args[0].stem.removeprefix("bulk_").removeprefix("pseudobulk_") for call in reader.call_args_list]
    return pair, {word.split("_")[0] for word in words}


if __name__ == "__main__":
    n_candidates = parse(__doc__, candidates={"type": int, "default": 12}).candidates
    real = {name: load for name, load in cases.CASES.items() if name.startswith("real")}
    rng = np.random.default_rng(0)
    candidates, errors, studies = [candidate(rng) for _ in range(n_candidates)], {}, {}
    for name, load in (field_cases.CASES | real | other_pairings.CASES).items():
        pair, studies[name] = with_studies(load)
        errors[name] = [blind_error(*pair, options={"settings": settings}) for settings in candidates]
    errors, best_peer, table = pd.DataFrame(errors).T, peers("accuracy").min(axis=1), {}
    for name in field_cases.CASES:
        unrelated = [other for other in errors.index if not studies[other] & studies[name]]
        chosen = np.log(errors.loc[unrelated]).mean().idxmin()
        table[name] = {"cases to choose on": len(unrelated), "ratio": errors.loc[name, chosen] / best_peer[name]}
    table = pd.DataFrame(table).T.rename_axis("case")
    show("Error over the best peer's, with settings chosen on other studies", table, 2)
    each = errors.loc[table.index].div(best_peer[table.index], axis=0).apply(geometric_mean)
    print(f"\nGeometric mean {geometric_mean(table['ratio']):.3f}.")
    print(f"The candidates range from {each.min():.3f} to {each.max():.3f}.")
