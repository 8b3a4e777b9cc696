"""Find the slides that an object names by itself."""

from scadroit._inputs.containers import Target
from scadroit._spatial.slides import slide_column


def own_library_key(target: Target) -> str | None:
    """Give the column of `obs` that names the slides of Scanpy and Squidpy, or the elements of a SpatialData."""
    regions = target.adata.uns.get("spatialdata_attrs", {}).get("region_key")
    return slide_column(target) or (regions if regions in target.obs_columns else None)
