"""One function a figure. Each takes `ax`, draws on it and returns it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Loaded on first use, so that `plot.colours` does not wait for Matplotlib.
_HOMES = {
    "animate": "animation",
    "clusters": "scatter",
    "criteria": "curves",
    "density": "marginals",
    "histogram": "marginals",
    "items": "classes",
    "lines": "classes",
    "likelihood": "curves",
    "markers": "wide",
    "neighbours": "wide",
    "pairs": "scatter",
    "profiles": "curves",
    "save_figures": "figures",
    "tree": "splits",
    "uncertainty": "scatter",
}
__all__ = [*_HOMES]

if TYPE_CHECKING:
    from gaussmix.plot.animation import animate as animate
    from gaussmix.plot.classes import items as items
    from gaussmix.plot.classes import lines as lines
    from gaussmix.plot.curves import criteria as criteria
    from gaussmix.plot.curves import likelihood as likelihood
    from gaussmix.plot.curves import profiles as profiles
    from gaussmix.plot.figures import save_figures as save_figures
    from gaussmix.plot.marginals import density as density
    from gaussmix.plot.marginals import histogram as histogram
    from gaussmix.plot.scatter import clusters as clusters
    from gaussmix.plot.scatter import pairs as pairs
    from gaussmix.plot.scatter import uncertainty as uncertainty
    from gaussmix.plot.splits import tree as tree
    from gaussmix.plot.wide import markers as markers
    from gaussmix.plot.wide import neighbours as neighbours


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gaussmix.plot' has no attribute {name!r}")
    return getattr(import_module(f"gaussmix.plot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
