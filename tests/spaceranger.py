"""Write mixtures in the layouts of Space Ranger and Xenium."""

import json

import h5py
import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse


def write_matrix(path, spots):
    counts = sparse.csr_array(spots.X.astype(np.int32))
    with h5py.File(path, "w") as file:
        text = {
            "barcodes": spots.obs_names,
            "features/name": spots.var_names,
            "features/id": [f"ENSG{j:011}" for j in range(spots.n_vars)],
            "features/feature_type": spots.var.get("feature_types", ["Gene Expression"] * spots.n_vars),
            "features/genome": ["GRCh38"] * spots.n_vars,
        }
        arrays = {"data": counts.data, "indices": counts.indices, "indptr": counts.indptr, "shape": counts.shape[::-1]}
        for name, values in (arrays | {name: np.array(list(values), "S") for name, values in text.items()}).items():
            file[f"matrix/{name}"] = values
        file.attrs.update(library_ids=[b"run"], chemistry_description="Spatial 3' v1")


def places(n):
    """Each row's (x, y), four to a line."""
    row, column = np.divmod(np.arange(n), 4)
    return np.column_stack([60 + 50 * column, 40 + 50 * row])


def outlines(n):
    """Closed triangles of area 216 whose centroids are the `places`, with a further corner on one side."""
    return places(n)[:, None] + np.array([[-12, -6], [0, -6], [12, -6], [0, 12], [-12, -6]])


def write_run(outs, spots, layout):
    """Give the spots' (x, y). `layout` is "old", "new", "hd" or "cells". Positions are written in reverse order."""
    folder = outs / {"hd": "binned_outputs/square_008um", "cells": "segmented_outputs"}.get(layout, "")
    for place in (folder, outs):
        (place / "spatial").mkdir(parents=True, exist_ok=True)
    xy, factors = places(spots.n_obs), {"tissue_lowres_scalef": 0.1, "tissue_hires_scalef": 0.5}
    if layout == "cells":
        spots = spots.copy()
        spots.obs_names = [f"cellid_{k + 1:09}-1" for k in range(spots.n_obs)]
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {"cell_id": k + 1},
            }
            for k, ring in enumerate(outlines(spots.n_obs + 1).tolist())
        ]
        (folder / "cell_segmentations.geojson").write_text(json.dumps({"features": features[::-1]}))
    else:
        row, column = np.divmod(np.arange(spots.n_obs), 4)
        table = pd.DataFrame({"barcode": spots.obs_names, "in_tissue": 1, "array_row": row, "array_col": column})
        table["pxl_row_in_fullres"], table["pxl_col_in_fullres"] = xy.T[::-1]
        factors["spot_diameter_fullres"] = 30
        if layout == "hd":
            table[::-1].to_parquet(folder / "spatial" / "tissue_positions.parquet")
            factors |= {"bin_size_um": 8, "microns_per_pixel": 8 / 30}
        else:
            name = "tissue_positions.csv" if layout == "new" else "tissue_positions_list.csv"
            table[::-1].to_csv(folder / "spatial" / name, index=False, header=layout == "new")
    write_matrix(folder / f"filtered_feature_{'cell' if layout == 'cells' else 'bc'}_matrix.h5", spots)
    (folder / "spatial" / "scalefactors_json.json").write_text(json.dumps(factors))
    Image.fromarray(np.full((20, 30, 3), 255, np.uint8)).save(outs / "spatial" / "tissue_lowres_image.png")
    with h5py.File(outs / "feature_slice.h5", "w") as file:
        file.attrs["metadata_json"] = json.dumps({"hd_layout_json": json.dumps({"file_format": "1.0"})})
    return xy


def write_xenium(folder, cells, pixel_size=0.5):
    """Write the layout of Xenium Onboard Analysis 1.9, with `places` in µm. Give the cells' (x, y) in pixels."""
    import tifffile
    import zarr

    n, cells, xy = cells.n_obs, cells.copy(), places(cells.n_obs)
    cells.obs_names = ids = [f"aaaaaaa{chr(ord('a') + k)}-1" for k in range(n)]
    write_matrix(folder / "cell_feature_matrix.h5", cells)
    (folder / "experiment.xenium").write_text(
        json.dumps({"analysis_sw_version": "xenium-1.9.0.0", "pixel_size": pixel_size})
    )
    table = pd.DataFrame(
        {"cell_id": ids, "x_centroid": xy[:, 0] * 1.0, "y_centroid": xy[:, 1] * 1.0, "cell_area": 216.0}
    )
    table.to_parquet(folder / "cells.parquet")
    x, y = outlines(n).reshape(-1, 2).T * 1.0
    for part in ("cell", "nucleus"):
        pd.DataFrame({"cell_id": np.repeat(ids, 5), "vertex_x": x, "vertex_y": y}).to_parquet(
            folder / f"{part}_boundaries.parquet"
        )
    pixels, mask = (xy / pixel_size).astype(int), np.zeros((400, 512), np.uint32)
    for label, (x, y) in enumerate(pixels, 1):
        mask[y - 9 : y + 9, x - 9 : x + 9] = label
    with zarr.storage.ZipStore(folder / "cells.zarr.zip", mode="w") as store:
        group = zarr.create_group(store, zarr_format=2)
        arrays = {"cell_id": np.c_[np.arange(n), np.ones(n)].astype(np.uint32), "seg_mask_value": np.arange(1, n + 1)}
        for name, values in (arrays | {"masks/0": mask, "masks/1": mask}).items():
            group.create_array(name, data=values)
        group.create_array("cell_summary", data=np.ones((n, 1)), attributes={"column_names": ["z_level"]})
    for name in ("mip", "focus"):
        tifffile.imwrite(folder / f"morphology_{name}.ome.tif", (1000 * (mask > 0)).astype(np.uint16))
    return pixels
