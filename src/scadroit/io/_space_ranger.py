from __future__ import annotations

import json
import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._messages import listing, option

_POSITION_COLUMNS = ["in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
_MATRICES = [f"*{kind}_feature_bc_matrix{suffix}" for kind in ("filtered", "raw") for suffix in (".h5", "")]


def read_space_ranger(path: str | PathLike[str], *, bin_size: int = 8) -> AnnData:
    """Read the output of Space Ranger, for Visium or Visium HD.

    Parameters
    ----------
    path
        The `outs` folder, the folder above it, or one of the folders in `binned_outputs`.
    bin_size
        Side of the bins in µm, where `path` holds several sizes. Their positions are in Parquet, which needs pyarrow.

    Returns
    -------
    Counts of the spots under the tissue, laid out as Squidpy does: `.obs["in_tissue"]`, `.obs["array_row"]`,
    `.obs["array_col"]`, `.var["gene_ids"]`, `.obsm["spatial"]`, and images and scale factors in `.uns["spatial"]`.

    Examples
    --------
    >>> import scadroit as sa
    >>> visium = sa.io.read_space_ranger("sample1/outs")  # doctest: +SKIP
    """
    root = Path(path).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {str(root)!r}. Check the path.")
    root = root / "outs" if (root / "outs").is_dir() else root
    folder = _bin_folder(root, bin_size)
    adata = _read_counts(folder)
    positions = _read_positions(folder / "spatial").reindex(adata.obs_names)
    if n_lost := positions["in_tissue"].isna().sum():
        raise ValueError(
            f"{n_lost:,} of {adata.n_obs:,} barcodes have no position in {str(folder / 'spatial')!r}. Use the matrix "
            "and the spatial folder of one run."
        )
    adata.obs[_POSITION_COLUMNS[:3]] = positions[_POSITION_COLUMNS[:3]]
    adata.obsm["spatial"] = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy(np.float64)
    adata.uns["spatial"] = {root.parent.name if root.name == "outs" else root.name: _read_library(folder)}
    return adata


def _bin_folder(root: Path, bin_size: int) -> Path:
    sizes = {folder.name: folder for folder in [*root.glob("square_*um"), *root.glob("binned_outputs/square_*um")]}
    if sizes and f"square_{bin_size:03}um" not in sizes:
        raise ValueError(
            "There are no bins of " + option("bin_size", bin_size) + f" µm. The folder has {listing(sorted(sizes))}."
        )
    return sizes.get(f"square_{bin_size:03}um", root)


def _read_counts(folder: Path) -> AnnData:
    found = next((sorted(paths) for pattern in _MATRICES if (paths := list(folder.glob(pattern)))), [])
    if len(found) != 1:
        raise ValueError(
            f"{str(folder)!r} should hold one filtered_feature_bc_matrix.h5, but has {listing(p.name for p in found)}. "
            "Pass the 'outs' folder of one Space Ranger run."
        )
    import scanpy as sc

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        return sc.read_10x_mtx(found[0], make_unique=False) if found[0].is_dir() else sc.read_10x_h5(found[0])


def _read_positions(spatial: Path) -> pd.DataFrame:
    if (path := spatial / "tissue_positions.parquet").exists():
        return pd.read_parquet(path).set_index("barcode")
    for path in sorted(spatial.glob("tissue_positions*.csv*")):
        # Space Ranger 2 added a header, and people rename its file for tools that expect the old one.
        has_header = pd.read_csv(path, nrows=0).columns[0] == "barcode"
        return pd.read_csv(path, names=["barcode", *_POSITION_COLUMNS], skiprows=int(has_header), index_col=0)
    raise FileNotFoundError(f"{str(spatial)!r} has no tissue_positions file. Copy Space Ranger's whole spatial folder.")


def _read_library(folder: Path) -> dict[str, dict]:
    from matplotlib.image import imread

    factors = folder / "spatial" / "scalefactors_json.json"
    if not factors.exists():
        return {"images": {}, "scalefactors": {}}
    # The bins' images are links into the run's own spatial folder, which copying often breaks.
    places = [folder.parents[1], folder] if folder.parent.name == "binned_outputs" else [folder]
    paths = [(size, place / "spatial" / f"tissue_{size}_image.png") for place in places for size in ("hires", "lowres")]
    images = {size: path for size, path in paths if path.exists()}
    return {
        "images": {size: imread(path) for size, path in images.items()},
        "scalefactors": json.loads(factors.read_bytes()),
    }
