"""Sliding-window R², explained variance and a bias alarm for regression models in production."""

import random
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Client", "Report", "UserError", "backtest"]

if TYPE_CHECKING:
    from r2monitor.apps.replay.api import Report, backtest
    from r2monitor.client.client import Client
    from r2monitor.core.errors import UserError
else:

    def __getattr__(name):
        """Imports on first use, so that a service that only logs never loads NumPy or Arrow."""
        if name == "Client":
            return import_module("r2monitor.client.client").Client
        if name == "UserError":
            return import_module("r2monitor.core.errors").UserError
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        state = random.getstate()  # importing rich draws a number, which would change a seeded notebook
        replay = import_module("r2monitor.apps.replay.api")
        random.setstate(state)
        return getattr(replay, name)

    def __dir__():
        return [*globals(), *__all__]
