"""Which stages of a hierarchical backbone to build."""

from collections.abc import Collection, Sequence


def kept_strides(available: Collection[int], wanted: Sequence[int] | None) -> list[int]:
    """The strides to output: all for None, `wanted` if all are available, else the last alone."""
    if wanted is None:
        return sorted(available)
    return sorted(wanted) if wanted and set(wanted) <= set(available) else [max(available)]
