"""Draw without a screen."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np


def as_png(plot: Callable[..., Any], *arguments: Any, **options: Any) -> bytes:
    """Call a function of `scadroit.pl`, and give its figure."""
    mpl.use("agg")
    import matplotlib.pyplot as plt

    figure = np.ravel(plot(*arguments, show=False, **options))[0].figure
    png = BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    plt.close(figure)
    return png.getvalue()
