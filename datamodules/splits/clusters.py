"""Joining items into clusters, by union and find."""

from collections import defaultdict
from collections.abc import Iterable, Sequence


class Clusters:
    """The sets of items that overlapping `links` join."""

    def __init__(self, links: Iterable[Sequence[int]] = ()) -> None:
        self._leader: dict[int, int] = {}
        for first, *others in links:
            for other in others:
                self.join(first, other)

    def find(self, item: int) -> int:
        """The item that stands for this one's cluster."""
        leader = self._leader
        while leader.setdefault(item, item) != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    def join(self, a: int, b: int) -> None:
        self._leader[self.find(b)] = self.find(a)

    def are_joined(self, a: int, b: int) -> bool:
        return self.find(a) == self.find(b)

    def sets(self) -> list[list[int]]:
        """The clusters of two or more items, each in rising order."""
        members = defaultdict(list)
        for item in sorted(self._leader):
            members[self.find(item)].append(item)
        return [cluster for cluster in members.values() if len(cluster) > 1]
