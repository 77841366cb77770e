"""A table as a list of parts, and a pass over them that threads or Dask carry out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import pandas as pd
from joblib import Parallel, delayed

from fewdim import _progress
from fewdim._process_state import explaining_killed_workers, one_thread

Result = TypeVar("Result")
#: A part's rows, a block of bounded size at a time. There is at least one, perhaps empty.
Blocks: TypeAlias = Iterable[pd.DataFrame]

# Results that one task merges. No machine ever holds more than a few times as many.
FAN_IN = 8


@dataclass(frozen=True)
class Parts:
    """Each of `parts` yields its blocks anew whenever it is iterated.

    With `on_dask`, a part may also be a Dask task that gives such an object, and a pass runs on
    Dask's current scheduler. Otherwise it runs here, on `n_jobs` threads.
    """

    parts: Sequence[Any]
    on_dask: bool = False
    n_jobs: int | None = None

    def map_reduce(
        self, function: Callable[[int, Blocks], Result], merge: Callable[[list[Result]], Result]
    ) -> Result:
        """`merge` of ``function(number, part)`` over the parts, in their order."""
        if self.on_dask:
            return _on_dask(self.parts, function, merge)
        tasks = (delayed(_apply)(function, *pair) for pair in enumerate(self.parts))
        results = Parallel(self.n_jobs, backend="threading", return_as="generator")(tasks)
        total: list[Result] = []
        for done, result in enumerate(results, 1):
            total.append(result)
            if len(total) > FAN_IN:
                total = [merge(total)]
            _progress.report(done / len(self.parts))
        return merge(total)


def _on_dask(
    parts: Sequence[Any],
    function: Callable[[int, Blocks], Result],
    merge: Callable[[list[Result]], Result],
) -> Result:
    """A tree of tasks, of which only the root's result comes back."""
    from dask.delayed import delayed as task

    shared = task(function, traverse=False)  # one copy for each worker, not for each part
    level = [task(_apply)(shared, number, part) for number, part in enumerate(parts)]
    while len(level) > 1:
        level = [task(merge)(level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
    with explaining_killed_workers("Give each more memory, or make the partitions smaller."):
        result: Result = level[0].compute()
    return result


def _apply(function: Callable[[int, Blocks], Result], number: int, blocks: Blocks) -> Result:
    with one_thread():
        return function(number, blocks)
