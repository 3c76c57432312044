"""Train plant-image models with swappable backbones and heads, on PyTorch Lightning."""

import lazy_loader

# The names in `__init__.pyi` load on first use, so that `--help` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("__version__")
