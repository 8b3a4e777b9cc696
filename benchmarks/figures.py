"""Time maps from the call to the saved PNG: python benchmarks/figures.py"""

import io
import time
from functools import partial

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import scadroit as sa

N_TYPES, N_RUNS = 20, 5


def slide(positions, scalefactors):
    """Spots with every type in them, which is the most work, on an image as large as Space Ranger's."""
    rng = np.random.default_rng(0)
    adata = ad.AnnData(obs=pd.DataFrame(index=np.arange(len(positions)).astype(str)), obsm={"spatial": positions})
    shares = rng.dirichlet(np.ones(N_TYPES), len(positions))
    adata.obsm["proportions"] = pd.DataFrame(shares, adata.obs_names, [f"type {k}" for k in range(N_TYPES)])
    image = rng.random((2000, 1920, 3), np.float32)
    factors = scalefactors | {"tissue_hires_scalef": 1900 / positions.max()}
    adata.uns["spatial"] = {"slide": {"images": {"hires": image}, "scalefactors": factors}}
    return adata


def visium():
    row, column = np.indices((54, 50)).reshape(2, -1)
    return slide(100 * np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2]), {"spot_diameter_fullres": 55})


def visium_hd():
    turned = np.indices((1000, 1000)).reshape(2, -1).T @ np.array([[8, 0.1], [-0.1, 8]]) + 100
    return slide(turned, {"spot_diameter_fullres": 8, "bin_size_um": 8})


def seconds(draw):
    start = time.perf_counter(), time.process_time()
    draw(show=False).figure.savefig(io.BytesIO(), format="png")
    plt.close("all")
    return time.perf_counter() - start[0], time.process_time() - start[1]


def main():
    plt.switch_backend("agg")
    spots, bins = visium(), visium_hd()
    cases = {
        "2,700 pies": partial(sa.pl.spatial_pie, spots),
        "2,700 pies, no image": partial(sa.pl.spatial_pie, spots, img=False),
        "2,700 spots, one type": partial(sa.pl.spatial_scatter, spots, "type 0"),
        "1,000,000 bins, one type": partial(sa.pl.spatial_scatter, bins, "type 0"),
        "1,000,000 bins, dominant type": partial(sa.pl.spatial_scatter, bins, dominant=True),
        "1,000,000 bins, pooled pies": partial(sa.pl.spatial_pie, bins),
    }
    print(f"Best of {N_RUNS}, {N_TYPES} types")
    for name, draw in cases.items():
        wall, cpu = np.min([seconds(draw) for _ in range(N_RUNS)], axis=0)
        print(f"{name:32}{wall:6.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    main()
