"""Score estimates against a known composition."""

from scadroit.metrics._align import align
from scadroit.metrics._scores import evaluate, roc_curve

__all__ = ["align", "evaluate", "roc_curve"]
