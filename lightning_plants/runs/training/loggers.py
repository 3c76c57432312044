"""Loggers within a run: their failure never ends it, and they get each epoch once."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning_plants.core.errors import first_line
from lightning_plants.models.folding import shadowing

log = logging.getLogger(__name__)

_METHODS = ("log_metrics", "log_hyperparams", "log_graph", "log_image", "save", "finalize")


def forgiving(call: Callable[..., Any], logger: Any) -> Callable[..., Any]:
    """Wrap a logger's method, so that an error in it is reported once and then passed over."""

    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            if not getattr(logger, "has_failed", False):
                logger.has_failed, name = True, type(logger).__name__
                log.warning("%s has failed (%s). Training goes on.", name, first_line(error))

    return guarded


@contextmanager
def serving_run(logger: Any, logged_epochs: int) -> Iterator[None]:
    """Make a logger forgiving within the block, and count its epochs from 1 as `metrics.csv` does.

    It does not get the first `logged_epochs` again, which a resumed run may repeat.
    """
    log_metrics = logger.log_metrics

    def log_new(metrics: Mapping[str, float], step: int | None = None) -> None:
        if "epoch" not in metrics:
            log_metrics(metrics, step)
        elif metrics["epoch"] >= logged_epochs:
            log_metrics({**metrics, "epoch": metrics["epoch"] + 1}, step)

    methods = {name: getattr(logger, name) for name in _METHODS if hasattr(logger, name)}
    with ExitStack() as undo:
        for name, method in (methods | {"log_metrics": log_new}).items():
            undo.enter_context(shadowing(logger, name, forgiving(method, logger)))
        yield
