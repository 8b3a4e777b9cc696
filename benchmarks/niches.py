"""How well niches from the proportions recover the regions that the authors of real slides labelled.

    python benchmarks/niches.py

The score is the adjusted Rand index: 0 by chance, and 1 for the same partition.
"""

import cases
import numpy as np
import pandas as pd
import scanpy as sc
import squidpy as sq
from common import parse, show
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from slides import SLIDES

import scadroit as sa


def without_position(shares, _):
    """Leiden clusters of the spots' own composition."""
    sc.pp.neighbors(shares, n_neighbors=30)
    sc.tl.leiden(shares, resolution=0.1, flavor="igraph", n_iterations=2)
    return shares.obs["leiden"]


def with_squidpy(shares, n_niches):
    """The recipe of docs/niches.md."""
    sq.gr.spatial_neighbors_knn(shares, n_neighs=6, library_key="section" if "section" in shares.obs else None)
    unexplained = shares.obs[["proportions_unexplained"]].to_numpy()
    held = np.hstack([shares.X * (1 - unexplained), unexplained])
    shares.obsm["around"] = sc.pp.pca(held + shares.obsp["spatial_connectivities"] @ held)
    shares.X = sparse.csr_matrix(shares.X)
    sq.gr.calculate_niche(shares, flavor="cellcharter", n_components=n_niches, use_rep="around")
    return shares.obs["cellcharter_niche"]


def fitted_shares(reference, spots):
    sa.tl.adroit_reference(reference, groupby="cell_type", sample_key="donor")
    sa.tl.deconvolve(spots, reference)
    return sa.get.proportions(spots)


if __name__ == "__main__":
    parse(__doc__)
    scores = {}
    for name, load in SLIDES.items():
        shares = fitted_shares(*load()[:2])
        regions = pd.factorize(shares.obs["region"])[0]
        scores[name] = {"regions": regions.max() + 1}
        for label, recipe in {"Leiden, without position": without_position, "this recipe": with_squidpy}.items():
            niches = recipe(shares.copy(), int(regions.max() + 1))
            scores[name][label] = adjusted_rand_score(regions[regions >= 0], niches[regions >= 0])
    show("Niches against regions", pd.DataFrame(scores).T.rename_axis("slide"), 2)

    shares = fitted_shares(cases.read("pdac_ref"), cases.read("pdac_st"))
    means = shares.to_df().groupby(with_squidpy(shares.copy(), 5), observed=True).mean()
    show("The niches of a pancreatic tumour", means.loc[:, means.max() > 0.1], 2)
