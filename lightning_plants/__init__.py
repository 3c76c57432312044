"""Train plant-image models with swappable backbones and heads, on PyTorch Lightning."""

import os
from functools import cache

# Read when torch loads. Its idle threads would spin on cores that decoding or another job needs.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "300")


@cache
def _public() -> tuple:
    """The names in `__init__.pyi`. They load on first use, so that `--help` needs no torch."""
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    load, _, names = _public()
    return [x for x in names if x != "__version__"] if name == "__all__" else load(name)


def __dir__() -> list[str]:
    return _public()[1]()
