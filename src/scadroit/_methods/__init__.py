"""The methods, a file each. A file that defines `METHOD` is offered under its own name."""

import pkgutil
from importlib import import_module

from scadroit._core.model import Method

METHODS: dict[str, Method] = {
    module.name: import_module(f"{__name__}.{module.name}").METHOD for module in pkgutil.iter_modules(__path__)
}
DEFAULT_METHOD = "likelihood"
