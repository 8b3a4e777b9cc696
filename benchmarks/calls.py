"""Rows of one or two real cells, as in Xenium, MERFISH, Slide-seq and 8 um Visium HD bins, and the score of a call.

    python benchmarks/calls.py

`CASES[name]()` returns `(reference, rows)`, with the true types in `rows.obs["first"]` and `["second"]`.
A call is right if it names exactly the types in the row, in either order.
"""

import cases
import field_cases
import numpy as np
import pandas as pd
from common import parse, peers

import scadroit as sa


def ones_and_twos(pair, seed, keep, doublets=0.35, n=1000):
    reference, cells = pair
    cells = cells[cells.obs["cell_type"].isin(set(reference.obs["cell_type"])).to_numpy()]
    rng, labels = np.random.RandomState(seed), cells.obs["cell_type"].to_numpy(str)
    chance = 1 / np.sqrt(pd.Series(labels).map(pd.Series(labels).value_counts()).to_numpy())
    first, second = rng.choice(len(labels), (2, n), p=chance / chance.sum())
    mixed = (rng.random_sample(n) < doublets) & (labels[first] != labels[second])
    rows = cases.pool(cells, [*range(n), *np.flatnonzero(mixed)], [*first, *second[mixed]])
    # Total counts must not give a doublet away: a bin or a segment holds about the same area either way.
    capture = keep * np.where(mixed, 0.5, 1) * rng.lognormal(0, 0.3, n)
    rows.X.data = rng.binomial(rows.X.data.astype(int), np.repeat(capture.clip(max=1), np.diff(rows.X.indptr))).astype(
        "f4"
    )
    rows.X.eliminate_zeros()
    rows.obs["first"], rows.obs["second"] = labels[first], np.where(mixed, labels[second], "")
    reference = reference.copy()
    reference.obs = reference.obs[["cell_type", "donor"]].astype("category")
    return reference, rows


def merged(cells, groups):
    """The cells, with the types of each group under its name."""
    cells = cells.copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].replace({t: g for g, types in groups.items() for t in types})
    return cells


CASES = {
    "calls_merfish": lambda: ones_and_twos(
        (merged(cases.read("moffitt_scrna_ref"), cases.MOFFITT_GROUPS), cases.read("merfish_poa_cells")), 31, 0.8
    ),
    "calls_starmap": lambda: ones_and_twos(cases.by_donor(cases.read("starmap_visp_cells"), ["rep2"]), 32, 0.8),
    "calls_islets": lambda: ones_and_twos(cases.islets(), 33, 0.06),
    "calls_node_blood": lambda: ones_and_twos(
        (merged(cases.read("lymphnode_ref"), field_cases.NODE_GROUPS), field_cases.node_and_blood()[1]), 34, 0.25
    ),
}


def right(first, second, rows):
    """Whether each call names the row's types. A singlet's second type is missing or empty."""
    called = zip(pd.Series(first, dtype=object).fillna(""), pd.Series(second, dtype=object).fillna(""), strict=True)
    return np.array([set(a) == set(b) for a, b in zip(called, rows.obs[["first", "second"]].to_numpy(), strict=True)])


def table(all_cases):
    others, scores = peers("calls"), {}
    for name, load in all_cases.items():
        reference, rows = load()
        blind = rows.copy()
        blind.obs, blind.obsm, blind.uns = blind.obs[[]], {}, {}
        sa.tl.adroit_reference(reference, groupby="cell_type", sample_key="donor")
        sa.tl.deconvolve(blind, reference)
        sa.tl.call_types(blind)
        hit = right(blind.obs["proportions_first"], blind.obs["proportions_second"], rows)
        sure = blind.obs["proportions_confidence"].fillna(0).to_numpy()
        scores[name] = (1 - hit.mean(), others.loc[name].min(), sure.mean() - hit.mean())
    scores = pd.DataFrame.from_dict(scores, "index", columns=["wrong", "best peer", "overconfidence"])
    return scores.assign(ratio=scores["wrong"] / scores["best peer"])


if __name__ == "__main__":
    print(table({name: CASES[name] for name in parse(__doc__, *CASES).sections}).round(3).to_string())
