"""Which stages of a hierarchical backbone to build."""

from collections.abc import Collection, Sequence


def kept_strides(own: Collection[int], wanted: Sequence[int] | None) -> list[int]:
    """All levels for None, those `wanted` if it has them, and otherwise its last alone."""
    if wanted is None:
        return sorted(own)
    return sorted(wanted) if wanted and set(wanted) <= set(own) else [max(own)]
