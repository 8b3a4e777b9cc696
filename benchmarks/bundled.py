"""Check the default method's accuracy on the data that ship with the package, and fail if it has got worse.

The mixtures come from other donors than the reference. `other assay` multiplies each gene by a random factor.
"""

import numpy as np
import pandas as pd
from common import blind_error, parse, prepared, show

import scadroit as sa

# A fifth above the errors of release 0.1.0.
LIMITS = {"bulk": 0.017, "bulk, other assay": 0.020, "slide": 0.045, "slide, other assay": 0.052}


def in_another_assay(mix):
    mix, rng = mix.copy(), np.random.default_rng(0)
    capture = (rng.lognormal(0, 0.7, mix.n_vars) / 4).clip(max=1)
    mix.X = rng.binomial(mix.to_df().to_numpy(int), capture).astype(np.float32)
    return mix


if __name__ == "__main__":
    parse(__doc__)
    reference, _ = prepared(lambda: (sa.datasets.pancreas_cells(), None))
    errors = {}
    for name, mix in {"bulk": sa.datasets.pancreas_bulk(), "slide": sa.datasets.pancreas_slide()}.items():
        mix.uns["groups"] = {}
        errors[name] = blind_error(reference, mix)
        errors[f"{name}, other assay"] = blind_error(reference, in_another_assay(mix))
    table = pd.DataFrame({"RMSE": errors, "limit": LIMITS}).rename_axis("mixtures")
    show("RMSE in fractions of cells", table, 4)
    if not (holds := table["RMSE"] <= table["limit"]).all():
        raise SystemExit(f"Above the limit: {'; '.join(table.index[~holds])}.")
