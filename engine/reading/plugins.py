"""Finds kinds of step and trigger outside the engine: a file of `fuseway/plugins`, or a package's entry point.

One is imported only when a flow names it.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import Field, create_model

from .model import Misplaced, Model

_METHODS = {"steps": "execute", "triggers": "fetch"}
_found: dict[tuple[str, str], type[Model]] = {}


def built_in(group: str) -> dict[str, Callable[[], Any]]:
    package = importlib.import_module(f"fuseway.plugins.{group}")
    names = (module.name for module in pkgutil.iter_modules(package.__path__) if module.name[0] != "_")
    return {name: partial(_own_class, f"{package.__name__}.{name}") for name in names}


def available(group: str) -> dict[str, Callable[[], Any]]:
    from importlib.metadata import entry_points

    importlib.invalidate_caches()  # one may have been installed since this process began
    return {point.name: point.load for point in entry_points(group=f"fuseway.{group}")} | built_in(group)


def find(group: str, name: str) -> type[Model] | None:
    if (group, name) not in _found and (load := built_in(group).get(name) or available(group).get(name)):
        try:
            written = load()
            getattr(written, _METHODS[group])
            options = (written.Options, Field(alias=name))
            model = create_model(written.__name__, __base__=written, __doc__=written.__doc__, options=options)
        except Exception as error:
            raise Misplaced(f"the plugin '{name}' cannot be loaded: {error!r}", name) from None
        model.kind = name
        _found[group, name] = model
    return _found.get((group, name))


def working(group: str, name: str) -> type[Model] | None:
    """As `find`, for those who leave it to the loader to report a broken plugin."""
    try:
        return find(group, name)
    except Misplaced:
        return None


def _own_class(name: str) -> Any:
    defined = (one for one in vars(importlib.import_module(name)).values() if getattr(one, "__module__", "") == name)
    return next(one for one in defined if hasattr(one, "Options"))
