"""Write mixtures in the layouts of Space Ranger."""

import json

import h5py
import numpy as np
import pandas as pd
from matplotlib.image import imsave
from scipy import sparse


def write_run(outs, spots, layout):
    """Give the spots' (x, y). `layout` is "old", "new" or "hd". Positions are written in reverse order."""
    folder = outs / "binned_outputs" / "square_008um" if layout == "hd" else outs
    for place in (folder, outs):
        (place / "spatial").mkdir(parents=True, exist_ok=True)
    counts = sparse.csr_array(spots.X.astype(np.int32))
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        text = {
            "barcodes": spots.obs_names,
            "features/name": spots.var_names,
            "features/id": [f"ENSG{j:011}" for j in range(spots.n_vars)],
            "features/feature_type": ["Gene Expression"] * spots.n_vars,
            "features/genome": ["GRCh38"] * spots.n_vars,
        }
        arrays = {"data": counts.data, "indices": counts.indices, "indptr": counts.indptr, "shape": counts.shape[::-1]}
        for name, values in (arrays | {name: np.array(list(values), "S") for name, values in text.items()}).items():
            file[f"matrix/{name}"] = values

    row, column = np.divmod(np.arange(spots.n_obs), 4)
    table = pd.DataFrame({"barcode": spots.obs_names, "in_tissue": 1, "array_row": row, "array_col": column})
    table["pxl_row_in_fullres"], table["pxl_col_in_fullres"] = 40 + 50 * row, 60 + 50 * column
    if layout == "hd":
        table[::-1].to_parquet(folder / "spatial" / "tissue_positions.parquet")
    else:
        name = "tissue_positions.csv" if layout == "new" else "tissue_positions_list.csv"
        table[::-1].to_csv(folder / "spatial" / name, index=False, header=layout == "new")
    factors = {"spot_diameter_fullres": 30, "tissue_lowres_scalef": 0.1}
    (folder / "spatial" / "scalefactors_json.json").write_text(json.dumps(factors))
    imsave(outs / "spatial" / "tissue_lowres_image.png", np.ones((20, 30, 3)))
    return table[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy()
