"""Tools: build a reference, deconvolve mixtures with it, and work with the result."""

from scadroit._methods._method import NotApplicableError
from scadroit.tl._associate import associate
from scadroit.tl._calibrate import calibrate
from scadroit.tl._call_types import call_types
from scadroit.tl._cross_validate import cross_validate
from scadroit.tl._deconvolve import deconvolve
from scadroit.tl._differential_expression import differential_expression
from scadroit.tl._intervals import intervals
from scadroit.tl._merge_types import merge_types
from scadroit.tl._purify import purify
from scadroit.tl._reference import adroit_reference
from scadroit.tl._type_expression import type_expression

__all__ = [
    "NotApplicableError",
    "adroit_reference",
    "associate",
    "calibrate",
    "call_types",
    "cross_validate",
    "deconvolve",
    "differential_expression",
    "intervals",
    "merge_types",
    "purify",
    "type_expression",
]
