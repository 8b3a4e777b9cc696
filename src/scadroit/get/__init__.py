"""Take references and results out of the objects that hold them."""

from scadroit.get._proportions import proportions
from scadroit.get._reference import reference

__all__ = ["proportions", "reference"]
