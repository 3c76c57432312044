"""Loggers whose failure never ends training."""

import logging
from collections.abc import Callable
from typing import Any

from lightning_plants.core.errors import first_line

log = logging.getLogger(__name__)

_METHODS = ("log_metrics", "log_hyperparams", "log_graph", "log_image", "save", "finalize")


def forgiving(call: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    """The call, with its errors said once for its logger."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            if not getattr(owner, "has_failed", False):
                owner.has_failed, name = True, type(owner).__name__
                log.warning("%s has failed (%s). Training goes on.", name, first_line(error))

    return guarded


def make_forgiving(logger: Any) -> None:
    for name in _METHODS:
        if hasattr(logger, name):
            setattr(logger, name, forgiving(getattr(logger, name), logger))
