from __future__ import annotations

import gzip
import io
import json
import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from scadroit._messages import listing, option, warn

_PIXELS = ["pxl_row_in_fullres", "pxl_col_in_fullres"]
_POSITION_COLUMNS = ["barcode", "in_tissue", "array_row", "array_col", *_PIXELS]
_MATRICES = [f"*{kind}_feature_*_matrix{suffix}" for kind in ("filtered", "raw") for suffix in (".h5", "")]


def read_space_ranger(path: str | PathLike[str], *, bin_size: int = 8) -> AnnData:
    """Read the output of Space Ranger, for Visium or Visium HD.

    Parameters
    ----------
    path
        The `outs` folder, the folder above it, one of the folders in `binned_outputs` or, for the cells that Space
        Ranger 4 segments, `segmented_outputs`. Files may be gzipped and have a prefix, as on GEO.
    bin_size
        Side of the bins in µm, where `path` holds several sizes.

    Returns
    -------
    Counts of the spots under the tissue, laid out as Squidpy does: `.obs["in_tissue"]`, `.obs["array_row"]`,
    `.obs["array_col"]`, `.var["gene_ids"]`, `.obsm["spatial"]`, and images and scale factors in `.uns["spatial"]`.
    Segmented cells lie at the centres of their outlines, and have `.obs["area"]` in pixels instead of those columns.

    Examples
    --------
    >>> import scadroit as sa
    >>> visium = sa.io.read_space_ranger("sample1/outs")  # doctest: +SKIP
    """
    root = Path(path).expanduser().absolute()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {str(root)!r}. Check the path.")
    folder = _bin_folder(root / "outs" if (root / "outs").is_dir() else root, bin_size)
    # The images of bins and cells are links into the run's own spatial folder, which copying often breaks.
    outs = folder.parent if folder.name == "segmented_outputs" else folder
    outs = folder.parents[1] if folder.parent.name == "binned_outputs" else outs
    adata, outlines = _read_counts(folder), _find("cell_segmentations.geojson", folder)
    positions = (_read_outlines(outlines) if outlines else _read_positions(folder)).reindex(adata.obs_names)
    if n_lost := positions.iloc[:, 0].isna().sum():
        raise ValueError(
            f"{n_lost:,} of {adata.n_obs:,} barcodes have no position in {str(folder)!r}. Use the matrix and the "
            "spatial folder of one run."
        )
    adata.obs = positions.drop(columns=_PIXELS)
    adata.obsm["spatial"] = positions[_PIXELS[::-1]].to_numpy(np.float64)
    library = _read_library(folder, outs)
    if outlines:
        library["scalefactors"]["spot_diameter_fullres"] = float(2 * np.sqrt(positions["area"].median() / np.pi))
    adata.uns["spatial"] = {outs.parent.name if outs.name == "outs" else outs.name: library}
    return adata


def _entries(folder: Path, pattern: str) -> list[Path]:
    """Leave out broken links, and the `._` files that macOS adds to copies."""
    return sorted(path for path in folder.glob(pattern) if path.exists() and not path.name.startswith("."))


def _find(name: str, *folders: Path) -> Path | None:
    """Give the one file of this name, with any prefix and gzipped or not, from the first folder that has it."""
    for place in [place for folder in folders for place in (folder / "spatial", folder)]:
        found = _entries(place, name) or _entries(place, f"*{name}") or _entries(place, f"*{name}.gz")
        if len(found) > 1:
            raise ValueError(f"{str(place)!r} has {listing(p.name for p in found)}. Give each run a folder of its own.")
        if found:
            return found[0]
    return None


def _content(path: Path) -> io.BytesIO:
    return io.BytesIO(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def _bin_folder(root: Path, bin_size: int) -> Path:
    sizes = {folder.name: folder for folder in [*root.glob("square_*um"), *root.glob("binned_outputs/square_*um")]}
    if sizes and f"square_{bin_size:03}um" not in sizes:
        raise ValueError(
            "There are no bins of " + option("bin_size", bin_size) + f" µm. The folder has {listing(sorted(sizes))}."
        )
    return sizes.get(f"square_{bin_size:03}um") or next(root.glob("segmented_outputs"), root)


def _read_counts(folder: Path) -> AnnData:
    found = next((paths for pattern in _MATRICES if (paths := _entries(folder, pattern))), [])
    if len(found) != 1:
        raise ValueError(
            f"{str(folder)!r} should hold one filtered_feature_bc_matrix.h5, but has {listing(p.name for p in found)}. "
            "Pass the 'outs' folder of one Space Ranger run."
        )
    import scanpy

    readers = getattr(scanpy, "io", scanpy)  # since 1.13
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        return readers.read_10x_mtx(found[0], make_unique=False) if found[0].is_dir() else readers.read_10x_h5(found[0])


def _read_positions(folder: Path) -> pd.DataFrame:
    if path := _find("tissue_positions.parquet", folder):
        return pd.read_parquet(_content(path), columns=_POSITION_COLUMNS).set_index("barcode").rename_axis(None)
    if path := _find("tissue_positions.csv", folder) or _find("tissue_positions_list.csv", folder):
        # Space Ranger 2 added a header, and people rename its file for tools that expect the old one.
        has_header = pd.read_csv(path, nrows=0).columns[0] == "barcode"
        return pd.read_csv(path, names=_POSITION_COLUMNS, skiprows=int(has_header), index_col=0).rename_axis(None)
    raise FileNotFoundError(
        f"{str(folder)!r} has no tissue_positions file, nor cell_segmentations.geojson. Copy the run's whole folder."
    )


def _read_outlines(path: Path) -> pd.DataFrame:
    """Give each segmented cell's area and centroid, by the shoelace formula."""
    cells = json.load(_content(path))["features"]
    rings = [cell["geometry"]["coordinates"][0] for cell in cells]  # each ends where it began
    sizes = np.array([len(ring) for ring in rings])
    starts, corners = np.cumsum(sizes) - sizes, np.concatenate(rings, dtype=np.float64)
    here = corners - np.repeat(corners[starts], sizes, axis=0)
    there = np.roll(here, -1, axis=0)
    crosses = here[:, 0] * there[:, 1] - here[:, 1] * there[:, 0]
    areas = np.add.reduceat(crosses, starts) / 2
    moments = np.add.reduceat((here + there) * crosses[:, None], starts)
    x, y = (corners[starts] + moments / np.where(areas == 0, 1, 6 * areas)[:, None]).T
    barcodes = [f"cellid_{cell['properties']['cell_id']:09d}-1" for cell in cells]
    return pd.DataFrame({"area": abs(areas), _PIXELS[0]: y, _PIXELS[1]: x}, barcodes)


def _read_library(folder: Path, outs: Path) -> dict[str, dict]:
    from matplotlib.image import imread

    paths = {size: path for size in ("hires", "lowres") if (path := _find(f"tissue_{size}_image.png", folder, outs))}
    if not (factors := _find("scalefactors_json.json", folder)):
        if paths:
            warn(f"The images are left out, as {str(folder)!r} has no scalefactors_json.json to place them by.")
        return {"images": {}, "scalefactors": {}}
    images = {size: imread(_content(path)) for size, path in paths.items()}
    return {"images": images, "scalefactors": json.load(_content(factors))}
