"""The methods, a file each. Each is offered under its file's name; files that start with `_` are their parts."""

import pkgutil
from importlib import import_module

from scadroit._methods._method import Method

METHODS: dict[str, Method] = {
    module.name: import_module(f"{__name__}.{module.name}").METHOD
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
}
DEFAULT_METHOD = "likelihood"
