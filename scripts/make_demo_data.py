"""Cut the bundled demo data from the human pancreas cells of Baron et al. 2016 (GEO GSE84133).

    python scripts/make_demo_data.py BARON.h5ad

The input has raw counts, with obs["cell_type"] and obs["donor"].
"""

import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

N_GENES, MIN_CELLS, MAX_CELLS_PER_DONOR_AND_TYPE = 3000, 25, 90

rng = np.random.default_rng(0)
cells = ad.read_h5ad(sys.argv[1])
cells = cells[rng.permutation(cells.n_obs)]
common = cells.obs["cell_type"].map(cells.obs["cell_type"].value_counts()).astype(int) >= MIN_CELLS
rank = cells.obs.groupby(["donor", "cell_type"], observed=True).cumcount()
cells = cells[common & (rank < MAX_CELLS_PER_DONOR_AND_TYPE)]

# Half are the genes that differ most between types; the rest are drawn from the other expressed ones.
counts = cells.X.toarray()
means = pd.DataFrame(counts).groupby(cells.obs["cell_type"].to_numpy()).mean()
contrast = np.sqrt(means).std().to_numpy()
distinct = np.argsort(-contrast)[: N_GENES // 2]
others = np.setdiff1d(np.flatnonzero((counts > 0).sum(axis=0) >= 20), distinct)
genes = np.sort(np.r_[distinct, rng.choice(others, N_GENES - len(distinct), replace=False)])

order = np.lexsort((cells.obs["cell_type"].cat.codes, cells.obs["donor"].cat.codes))
subset = ad.AnnData(
    counts[np.ix_(order, genes)].astype(np.uint16),
    obs=cells.obs[["cell_type", "donor"]].iloc[order],
    var=cells.var[[]].iloc[genes],
    uns={"source": "A subset of Baron et al. 2016, Cell Systems 3:346, GEO GSE84133, with the authors' labels"},
)
out = Path(__file__).parents[1] / "src/scadroit/datasets/baron_pancreas.h5ad"
subset.write_h5ad(out, compression="gzip", compression_opts=9)
print(subset, f"{out.stat().st_size:,} bytes", sep="\n")
