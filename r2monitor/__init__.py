"""Sliding-window R², explained variance and a bias alarm for regression models in production."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Client", "Report", "UserError", "backtest"]

if TYPE_CHECKING:
    from r2monitor.apps.replay.api import Report, backtest
    from r2monitor.client.client import Client
    from r2monitor.core.errors import UserError
else:
    _HOMES = {
        "Client": "client.client",
        "Report": "apps.replay.api",
        "UserError": "core.errors",
        "backtest": "apps.replay.api",
    }

    def __getattr__(name):
        """Imports on first use, so that a service that only logs never loads NumPy or Arrow."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *_HOMES]
