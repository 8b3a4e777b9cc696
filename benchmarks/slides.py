"""Real slides with their authors' region labels, and the share of spots in which the expected types lead.

    python benchmarks/slides.py

Which types belong in a region is model-labelled, from textbook anatomy. A perfect method would not reach 1: regions
hold other cells too. Look at the maps as well as at the score.
"""

import cases
import field_cases
import numpy as np
import pandas as pd
from common import parse, peers

import scadroit as sa

# The reference is another patient's tumour, so calling this one unexplained is right too.
EPITHELIUM = ["Cancer Epithelial", "Normal Epithelial", "unexplained"]
TUMOUR = {"invasive cancer": EPITHELIUM, "cancer in situ": EPITHELIUM, "immune infiltrate": ["T-cells", "B-cells"]}


def slide(reference, name, expected):
    def load():
        cells = reference()
        cells.obs = cells.obs[["cell_type", "donor"]].astype("category")
        return cells, cases.read(name), expected

    return load


SLIDES = {
    "olfactory_bulb": slide(
        lambda: cases.read("seqfish_ob_cells"),
        "st_mob_rep12",
        {"GCL": ["Interneuron"], "MCL": ["Mitral_Tufted cells"], "ONL": ["Olfactory ensheathing cells"]},
    ),
    "breast_tumour": slide(lambda: cases.read("wu_breast_ref"), "st_her2_breast_H1", TUMOUR),
    "embryonic_heart": slide(
        lambda: field_cases.cells_from("fetal_heart_profiles", 3000, 60),
        "st_heart_asp",
        {
            "left ventricle": ["Cardiomyocytes"],
            "left atria": ["Cardiomyocytes"],
            "outflow tract": ["Smooth.muscle.cells", "Stromal.cells"],
        },
    ),
    "human_cortex": slide(
        lambda: field_cases.cells_from("allen_human_cortex_profiles", 8000, 60),
        "visium_dlpfc_151510_500genes",
        {
            "WM": ["Oligodendrocyte"],
            "Layer1": ["Astrocyte"],
            "Layer2": ["L2.3.IT"],
            "Layer4": ["L4.IT"],
            "Layer6": ["L6.CT", "L6b"],
        },
    ),
}


def leading(proportions, regions, expected):
    """For each region, the share of its spots in which the expected types together exceed every other type."""
    shares = {}
    for region, types in expected.items():
        inside = proportions[np.asarray(regions == region)]
        shares[region] = (inside[types].sum(axis=1) > inside.drop(columns=types).max(axis=1)).mean()
    return pd.Series(shares)


def table(all_slides):
    others, rows = peers("slides"), {}
    for name, load in all_slides.items():
        reference, spots, expected = load()
        regions = spots.obs.pop("region")
        sa.tl.adroit_reference(reference, groupby="cell_type", sample_key="donor")
        sa.tl.deconvolve(spots, reference)
        other = spots.obs["proportions_unexplained"]
        shares = leading(spots.obsm["proportions"].mul(1 - other, axis=0).assign(unexplained=other), regions, expected)
        rows[name] = (shares.mean(), others.loc[name].idxmax(), others.loc[name].max(), shares.round(2).to_dict())
    return pd.DataFrame.from_dict(rows, "index", columns=["leading", "best peer", "its score", "by region"])


if __name__ == "__main__":
    scores = table({name: SLIDES[name] for name in parse(__doc__, *SLIDES).sections})
    print(scores.round(2).to_string(), scores[["leading", "its score"]].mean().round(3).to_string(), sep="\n")
