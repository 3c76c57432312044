"""Running the parts of a batch side by side, each on one CPU core.

Torch's threads wait for each other after every operation. That costs a light model a sixth of its
time on quiet cores, and half where other threads or jobs want them too.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import torch


class Lanes(ThreadPoolExecutor):
    """As many threads as torch has, within each of which torch has one."""

    def __init__(self) -> None:
        self.count = torch.get_num_threads()
        super().__init__(self.count, initializer=self._take_one_core)

    def _take_one_core(self) -> None:
        torch.get_num_threads()  # a thread's first call takes the default, and would undo the next
        torch.set_num_threads(1)
        # That has also set the default of new threads. Another thread can put it back.
        with ThreadPoolExecutor(1) as other:
            other.submit(torch.set_num_threads, self.count)

    def share[T, R](
        self, function: Callable[[Sequence[T]], list[R]], items: Sequence[T]
    ) -> list[R]:
        """`function(items)`, by parts if there are enough to fill the lanes."""
        if not 1 < self.count <= len(items):
            return function(items)
        ends = (len(items) * lane // self.count for lane in range(self.count + 1))
        return list(chain(*self.map(function, (items[a:b] for a, b in pairwise(ends)))))
