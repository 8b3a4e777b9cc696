"""Measure intervals, calibration and expression per type against known truths."""

import itertools
import time
from functools import partial

import anndata as ad
import cases
import field_cases
import further_cases
import numpy as np
import other_pairings
import pandas as pd
from common import geometric_mean, grouped, groups_of, parse, prepared, show, truth_of

import scadroit as sa


def interval_rows(mix):
    """One row for each type that is present in each mixture. Bounds of grouped types are added up."""
    found, lower, upper = (grouped(mix.obsm[f"proportions{suffix}"], mix) for suffix in ("", "_lower", "_upper"))
    measured = found.sum(axis=1, keepdims=True) + 1e-12
    truth = truth_of(mix)
    present = (truth > 0) & (measured > 1e-6)
    found, lower, upper = (np.minimum(values / measured, 1)[present] for values in (found, lower, upper))
    truth = truth[present]
    held = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    return pd.DataFrame({"held": held, "width": upper - lower, "found": found, "error": abs(found - truth)})


def interval_summary(rows):
    """Beside the coverage and the mean width, give the one constant width that would cover as much."""
    half = np.quantile(rows["error"], rows["held"].mean())
    clipped = ((rows["found"] + half).clip(upper=1) - (rows["found"] - half).clip(lower=0)).mean()
    summary = {"coverage": rows["held"].mean(), "width": rows["width"].mean(), "constant width": 2 * half}
    return pd.Series(summary | {"constant, cut to 0-1": clipped})


def intervals(all_cases, title):
    parts, costs = {}, []
    for name, load in all_cases.items():
        reference, mix = prepared(load)
        fit, seconds = partial(sa.tl.deconvolve, mix, reference, fractions=mix.uns.get("fractions", "cells")), []
        for step in (fit, partial(sa.tl.intervals, mix)) * 2:
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
        parts[name] = interval_rows(mix)
        costs.append(seconds[3] / seconds[2])
    rows = pd.concat(parts, names=["case", None]).reset_index("case")
    rows["family"] = rows["case"].str.split("_").str[0]
    table = rows.groupby("family").apply(interval_summary)
    table.insert(1, "lowest in a case", rows.groupby(["family", "case"])["held"].mean().groupby("family").min())
    show(f"95% intervals, {title}", table)
    print(f"\nThey took at most {max(costs):.2f} times as long as the fit.")


def calibration():
    table = {}
    for name in ("real_blood_newman", "real_pbmc_monaco", "real_pbmc_finotello", "real_pbmc_hoek"):
        reference, mix = prepared(cases.CASES[name])
        sa.tl.deconvolve(mix, reference)
        fitted, errors = mix.obsm["proportions"], []
        triples = np.random.default_rng(0).permutation(list(itertools.combinations(range(mix.n_obs), 3)))[:50]
        for known in triples:
            sa.tl.calibrate(mix, mix.obsm["truth"].iloc[known], groups=groups_of(mix))
            others = mix[np.setdiff1d(np.arange(mix.n_obs), known)]
            errors.append(
                [cases.rmse(found.loc[others.obs_names], others) for found in (fitted, mix.obsm["proportions"])]
            )
        before, after = np.mean(errors, axis=0)
        table[name] = {"RMSE before": before, "RMSE after": after, "ratio": after / before}
    table = pd.DataFrame(table).T.rename_axis("case")
    show("Calibration from three samples, scored on the others", table)
    print(f"\nMean ratio {table['ratio'].mean():.2f}, geometric mean {geometric_mean(table['ratio']):.2f}.")


def root_distances(profiles, truth):
    """Hellinger distance of each type's profile from the true one."""
    roots = [np.sqrt(table.div(table.sum(axis=1), axis=0)) for table in (profiles.loc[truth.index], truth)]
    return np.sqrt(((roots[0] - roots[1]) ** 2).sum(axis=1) / 2)


def expression():
    table = {}
    for name, (reference, cells) in {"islets": cases.islets(), "PBMC": cases.kang()}.items():
        reference = reference.copy()
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        for kind, mix in {
            "bulk": cases.bulk((reference, cells), (4, 8), 43)[1],
            "spots": cases.spots((reference, cells), 44)[1],
        }.items():
            sa.tl.deconvolve(mix, reference)
            # Donors take turns in the mixtures, so each counts the same in the truth.
            by_donor = cells.to_df().groupby([cells.obs["cell_type"], cells.obs["donor"]])
            truth = by_donor.mean()[by_donor.size() >= 5].groupby("cell_type").mean()
            before = root_distances(reference.varm["adroit_mean"].T, truth)
            after = root_distances(sa.tl.type_expression(mix).to_df(), truth)
            table[f"{name}, {kind}"] = {
                "reference": before.mean(),
                "estimate": after.mean(),
                "types closer": f"{(after < before).sum()} of {len(after)}",
                "planted changes found": planted(reference, cells, kind),
            }
    show(
        "Expression per type: Hellinger distance from the donors' profiles",
        pd.DataFrame(table).T.infer_objects().rename_axis("mixtures"),
    )


def planted(reference, cells, kind):
    """Raise 10 genes fourfold in each common type of half the mixtures; give how many rise most in their own type."""
    rng, counts = np.random.default_rng(0), cells.X.toarray().astype(np.float32)
    types = cells.obs["cell_type"].value_counts().index[:4]
    means = cells.to_df().groupby(cells.obs["cell_type"]).mean().loc[types]
    genes = rng.choice(np.flatnonzero((means.min() > 0.1) & (means.max() < 5)), (len(types), 10), replace=False)
    for cell_type, chosen in zip(types, genes, strict=True):
        counts[np.ix_(cells.obs["cell_type"] == cell_type, chosen)] *= 4
    changed = ad.AnnData(counts, cells.obs, cells.var)
    draw = (lambda pair, seed: cases.bulk(pair, (4, 8), seed)) if kind == "bulk" else cases.spots
    mix = ad.concat(
        {"a": draw((reference, cells), 45)[1], "b": draw((reference, changed), 46)[1]}, label="group", index_unique="-"
    )
    sa.tl.deconvolve(mix, reference)
    profiles = sa.tl.type_expression(mix, groupby="group")
    first, second = (profiles[profiles.obs["group"] == group] for group in "ab")
    rises = pd.DataFrame(second.X - first.X, first.obs["cell_type"].to_numpy()).mul(
        first.obs["rna_share"].to_numpy(), axis=0
    )
    return (rises[genes.ravel()].idxmax().to_numpy() == np.repeat(types, 10)).mean()


if __name__ == "__main__":
    sections = parse(__doc__, "intervals", "calibration", "expression").sections
    if "intervals" in sections:
        intervals(field_cases.CASES | other_pairings.CASES | cases.CASES, "cases that set the weights")
        intervals(further_cases.HELD_OUT, "held-out cases")
    for name, run in {"calibration": calibration, "expression": expression}.items():
        if name in sections:
            run()
