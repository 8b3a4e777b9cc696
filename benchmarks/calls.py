"""Calls on rows of one or two real cells, as in Xenium, MERFISH, Slide-seq and 8 um Visium HD bins.

    python benchmarks/calls.py [accuracy] [neighbours] [speed] [million]

`CASES[name]()` returns `(reference, rows)`, with the true types in `rows.obs["first"]` and `["second"]`.
A call is right if it names exactly the types in the row, in either order. `accuracy` draws the reliability curve.
"""

import multiprocessing
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anndata as ad
import cases
import field_cases
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil
import workloads
from common import geometric_mean, parse, peers, prepared, show
from scipy.spatial import KDTree
from speed import resident_gb

import scadroit as sa
from scadroit.datasets._segmented import segment_badly

# Of rctd-py 0.4.0 in doublet mode, on one thread of the same processor, while it was shared with other work.
RCTD_SECONDS = {"calls_merfish": 8, "calls_starmap": 23, "calls_islets": 106, "calls_node_blood": 44}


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


def merfish():
    return merged(cases.read("moffitt_scrna_ref"), cases.MOFFITT_GROUPS), cases.read("merfish_poa_cells")


def starmap(replicate="rep2"):
    return cases.by_donor(cases.read("starmap_visp_cells"), [replicate])


def node_blood():
    return merged(cases.read("lymphnode_ref"), field_cases.NODE_GROUPS), field_cases.node_and_blood()[1]


def halves(name):
    return cases.halves(cases.read(name))


def panel(pair, n_genes):
    """Measure only a random quarter of the genes that differ most between types, as a targeted panel does."""
    reference, cells = pair
    labels = reference.obs["cell_type"].to_numpy()
    means = np.array([np.ravel(reference.X[labels == name].mean(axis=0)) for name in np.unique(labels)])
    best = np.argsort(-means.max(axis=0) / (means.mean(axis=0) + 0.05))[: 4 * n_genes]
    return reference, cells[:, np.sort(np.random.RandomState(1).choice(best, n_genes, replace=False))]


BLOOD = {
    "pbmc3k": cases.PBMC3K_GROUPS,
    "zheng_sorted_pbmc": cases.ZHENG_GROUPS,
    "newman_blood": {},
    "kang_pbmc_8donors": {
        "T cells CD4": ["CD4 T cells"],
        "T cells CD8": ["CD8 T cells"],
        "Monocytes": ["CD14+ Monocytes", "FCGR3A+ Monocytes"],
        "DC": ["Dendritic cells"],
    },
}


def blood(*studies):
    """A reference and cells from two studies, under common names."""
    return tuple(merged(cases.read(name), BLOOD[name]) for name in studies)


def other_islets():
    return cases.by_donor(cases.read("baron_pancreas_human"), ["human3", "human4"])


CASES = {
    "calls_merfish": lambda: ones_and_twos(merfish(), 31, 0.8),
    "calls_starmap": lambda: ones_and_twos(starmap(), 32, 0.8),
    "calls_islets": lambda: ones_and_twos(cases.islets(), 33, 0.06),
    "calls_node_blood": lambda: ones_and_twos(node_blood(), 34, 0.25),
}
# The settings were chosen on these and on the four above.
DEVELOPMENT = {
    "blood_donors": lambda: ones_and_twos(cases.kang(), 1, 0.4),
    "blood_sorted_reference": lambda: ones_and_twos(blood("zheng_sorted_pbmc", "pbmc3k"), 2, 0.25),
    "exocrine": lambda: ones_and_twos(field_cases.exocrine(), 3, 0.05),
    "seqfish_bulb": lambda: ones_and_twos(halves("seqfish_ob_cells"), 4, 0.8),
    "cortex_44_types": lambda: ones_and_twos(halves("allen_mop_ref"), 5, 0.9),
    "breast_300_genes": lambda: ones_and_twos(panel(halves("wu_breast_ref"), 300), 6, 0.9),
    "blood_patient_reference": lambda: ones_and_twos(blood("newman_blood", "kang_pbmc_8donors"), 7, 0.9),
    "merfish_halves": lambda: ones_and_twos(halves("merfish_poa_cells"), 8, 0.5),
}
HELD_OUT = {
    "islets_100_genes": lambda: ones_and_twos(panel(other_islets(), 100), 41, 0.5, doublets=0.15),
    "islets_5000_genes": lambda: ones_and_twos(panel(other_islets(), 5000), 42, 0.2, doublets=0.15),
    "blood_9_types": lambda: ones_and_twos(halves("pbmc3k"), 43, 0.25, doublets=0.1),
    "blood_kang_reference": lambda: ones_and_twos(blood("kang_pbmc_8donors", "pbmc3k"), 44, 0.3),
    "blood_sorted_cells": lambda: ones_and_twos(blood("pbmc3k", "zheng_sorted_pbmc"), 45, 0.4, doublets=0.2),
    "pancreatic_cancer": lambda: ones_and_twos(halves("pdac_ref"), 46, 0.5, doublets=0.2),
    "seqfish_cortex": lambda: ones_and_twos(halves("seqfish_cortex_cells"), 47, 0.5),
    "starmap_other_way": lambda: ones_and_twos(starmap("rep1"), 48, 0.8, doublets=0.1),
}


def right(first, second, rows):
    """Whether each call names the row's types. A singlet's second type is missing or empty."""
    called = zip(pd.Series(first, dtype=object).fillna(""), pd.Series(second, dtype=object).fillna(""), strict=True)
    return np.array([set(a) == set(b) for a, b in zip(called, rows.obs[["first", "second"]].to_numpy(), strict=True)])


def called(reference, rows):
    """Fit and call a copy that holds nothing but the counts and any coordinates."""
    blind = ad.AnnData(rows.X, rows.obs[[]], rows.var, obsm={k: v for k, v in rows.obsm.items() if k == "spatial"})
    sa.tl.deconvolve(blind, reference, fractions="rna")
    sa.tl.call_types(blind)
    return blind


def hits(found, rows):
    return right(found.obs["proportions_first"], found.obs["proportions_second"], rows)


def wrong_by_threshold(found, rows):
    """Call the largest share, and the next if it is above whichever threshold is best for this case."""
    shares = found.obsm["proportions"].fillna(0)
    order, labels = np.argsort(shares.to_numpy(), axis=1), found.uns["proportions"]["labels"]
    runner_up = np.sort(shares.to_numpy(), axis=1)[:, -2]
    seconds_called = [np.where(runner_up > limit, labels[order[:, -2]], "") for limit in np.arange(0.1, 0.55, 0.05)]
    return min(1 - right(labels[order[:, -1]], second, rows).mean() for second in seconds_called)


def accuracy(figure_path):
    groups = {"Compared with RCTD": CASES, "Development cases": DEVELOPMENT, "Held-out cases": HELD_OUT}
    figure, axes = plt.subplots(1, 3, figsize=(11, 4), sharey=True, layout="constrained")
    for ax, (title, group) in zip(axes, groups.items(), strict=True):
        table = {}
        for name, load in group.items():
            reference, rows = prepared(load)
            found = called(reference, rows)
            hit, confidence = hits(found, rows), found.obs["proportions_confidence"].fillna(0).to_numpy()
            sure = found.obs["proportions_class"].isin(["singlet", "doublet"]).to_numpy()
            table[name] = {
                "wrong": 1 - hit.mean(),
                "by threshold": wrong_by_threshold(found, rows),
                "overconfidence": confidence.mean() - hit.mean(),
                "uncertain": 1 - sure.mean(),
                "wrong among the rest": 1 - hit[sure].mean(),
            }
            curve = pd.DataFrame({"x": confidence, "y": hit}).groupby(pd.qcut(confidence, 6, duplicates="drop")).mean()
            ax.plot(curve["x"], curve["y"], "o-", markersize=3, linewidth=1, label=name.removeprefix("calls_"))
        table = pd.DataFrame(table).T.rename_axis("case")
        if group is CASES:
            table = table.assign(RCTD=peers("calls")["rctd_doublet"], ratio=lambda own: own["wrong"] / own["RCTD"])
            title = f"{title}: {geometric_mean(table['ratio']):.2f} times its wrong calls"
        show(title, table)
        ax.axline((0, 0), slope=1, color="grey", linestyle=":")
        ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Confidence", title=title.split(":")[0])
        ax.legend(fontsize="x-small", frameon=False, loc="upper left")
    axes[0].set_ylabel("Share of calls that are right")
    figure.savefig(figure_path, dpi=90)


def scattered(pair, n=1500):
    """Give dissociated cells random places."""
    rng = np.random.default_rng(0)
    cells = pair[1][rng.permutation(pair[1].n_obs)[:n]].copy()
    cells.obsm["spatial"] = rng.random((cells.n_obs, 2))
    return pair[0], cells


def segmented(pair, **faults):
    reference, cells = pair
    rows = segment_badly(
        cells[cells.obs["cell_type"].isin(reference.obs["cell_type"])], np.random.default_rng(0), **faults
    )
    rows.obs["first"], rows.obs["second"] = rows.obs["cell_type"], rows.obs["second_type"].astype(object).fillna("")
    return reference.copy(), rows


SEGMENTED = {
    "MERFISH": lambda: segmented(merfish(), capture=1, joined=0, spill=0),
    "STARmap": lambda: segmented(starmap(), capture=1, joined=0, spill=0),
    "MERFISH, worsened": lambda: segmented(merfish(), capture=0.8, joined=0.2, spill=0.2),
    "STARmap, worsened": lambda: segmented(starmap(), capture=0.8, joined=0.2, spill=0.2),
    "islets, no spill-over": lambda: segmented(scattered(cases.islets()), capture=0.06, joined=0.2, spill=0),
    "blood, no spill-over": lambda: segmented(scattered(cases.kang()), capture=0.5, joined=0.2, spill=0),
}


def neighbours():
    table = {}
    for name, load in SEGMENTED.items():
        reference, rows = prepared(load)
        found, doublets = called(reference, rows), (rows.obs["second"] != "").to_numpy()
        sa.tl.purify(found)
        pure = found.layers["purified"]
        before, after = (np.sqrt(np.ravel((x - rows.layers["own"]).power(2).sum(axis=1))) for x in (rows.X, pure))
        table[name] = {
            "wrong without neighbours": 1 - hits(sa.tl.call_types(found, spatial_key=None, copy=True), rows).mean(),
            "wrong with them": 1 - hits(found, rows).mean(),
            "doublets' distance, purified over raw": after[doublets].sum() / before[doublets].sum(),
            "removed from singlets": 1 - np.mean((pure.sum(axis=1) / rows.X.sum(axis=1))[~doublets]),
        }
        if name == "MERFISH":
            oligodendrocyte_markers(rows, pure)
    show("Neighbours and purification", pd.DataFrame(table).T.rename_axis("tissue"))


def oligodendrocyte_markers(rows, pure):
    """Real spill-over, with no simulation: cells' counts of three markers, by what their nearest cell is."""
    genes, labels = ["Ermn", "Opalin", "Gjc3"], rows.obs["cell_type"].to_numpy(str)
    nearest = labels[KDTree(rows.obsm["spatial"]).query(rows.obsm["spatial"], 2)[1][:, 1]]
    other = ~np.char.startswith(labels, "OD")
    places = {
        "beside one": other & (nearest == "OD Mature"),
        "elsewhere": other & (nearest != "OD Mature"),
        "in one": labels == "OD Mature",
    }
    table = {
        name: {place: x[mask][:, rows.var_names.isin(genes)].sum() / mask.sum() for place, mask in places.items()}
        for name, x in {"raw": rows.X, "purified": pure}.items()
    }
    show(f"Mean counts of {', '.join(genes)}, by place relative to oligodendrocytes", pd.DataFrame(table), 2)


def cpu_seconds(work):
    """Of all threads and child processes. Unlike the time on the clock, it hardly depends on what else is running."""

    def spent():
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    start = spent()
    work()
    return spent() - start


def speed():
    table = {}
    for name, load in CASES.items():
        reference, rows = prepared(load)
        steps = {"fit": partial(sa.tl.deconvolve, rows, reference), "calls": partial(sa.tl.call_types, rows)}
        ours = {step: np.median([cpu_seconds(work) for _ in range(6)][1:]) for step, work in steps.items()}
        table[name] = ours | {"rctd-py": RCTD_SECONDS[name], "ratio": RCTD_SECONDS[name] / sum(ours.values())}
    show("CPU seconds for 1,000 rows, against recorded times", pd.DataFrame(table).T.rename_axis("case"))


def resident_now():
    return psutil.Process().memory_info().rss / 1e9


def resident_peak():
    """In GB, on Linux."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def time_million(folder, how):
    """In a process of its own, so that the memory is this run's."""
    warnings.simplefilter("ignore")
    reference, path = ad.read_h5ad(folder / "reference.h5ad"), folder / "rows.h5ad"
    with ExitStack() as stack:
        rows = ad.read_h5ad(path, backed=None if how == "in memory" else "r")
        called(reference, rows[:2000].to_memory())
        if how == "Dask cluster":
            from distributed import Client

            client = stack.enter_context(Client(n_workers=2, threads_per_worker=1, dashboard_address=None))
            matrix = ad.experimental.read_elem_lazy(rows.file["X"], chunks=(25_000, -1))
            rows = ad.AnnData(matrix, rows.obs, rows.var, obsm=rows.obsm)
            called(reference, rows[:50_000].copy())
        found, before = {}, resident_now()
        workers_before = sum(client.run(resident_now).values()) if how == "Dask cluster" else 0

        def work():
            start = time.perf_counter()
            found["fit"] = cpu_seconds(partial(sa.tl.deconvolve, rows, reference))
            found["calls"] = cpu_seconds(partial(sa.tl.call_types, rows))
            found["both, on the clock"] = time.perf_counter() - start

        found["memory beyond the input, GB"] = resident_gb(work) - before
        if how == "Dask cluster":
            found["memory beyond the input, GB"] += sum(client.run(resident_peak).values()) - workers_before
        if how == "in memory":
            found["purify"] = cpu_seconds(partial(sa.tl.purify, rows))
            found["map"] = cpu_seconds(lambda: sa.pl.spatial_calls(rows, show=False).figure.savefig(folder / "map.png"))
    return found


def million():
    table = {}
    with tempfile.TemporaryDirectory() as name:
        reference, rows = prepared(workloads.WORKLOADS["hd_1m"])
        sa.get.reference(reference).write_h5ad((folder := Path(name)) / "reference.h5ad")
        del rows.obsm["truth"]
        rows.write_h5ad(folder / "rows.h5ad")
        del rows
        for how in ("in memory", "backed", "Dask cluster"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                table[how] = fresh.submit(time_million, folder, how).result()
    show("CPU seconds for a million rows of 20 types, with coordinates", pd.DataFrame(table).T.rename_axis("input"), 2)


if __name__ == "__main__":
    default = Path(__file__).parents[1] / "docs" / "images" / "reliability.png"
    arguments = parse(__doc__, "accuracy", "neighbours", "speed", "million", figure={"type": Path, "default": default})
    runs = {
        "accuracy": partial(accuracy, arguments.figure),
        "neighbours": neighbours,
        "speed": speed,
        "million": million,
    }
    for section in arguments.sections:
        runs[section]()
