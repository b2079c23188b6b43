"""Batches, and the ``DataLoader`` workers that read and generate their data ahead of time."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from hmnet_ros.common.rng import Rng
from hmnet_ros.errors import HmnetError


@dataclass(frozen=True)
class Job:
    """Reads or generates one piece of data. It must give the same result in any process."""

    run: Callable[[], Any] = field(compare=False)
    key: Hashable = None
    """Jobs with the same key share one cached result. Without a key, a result is used once."""


class Batch(NamedTuple):
    """One iteration's work."""

    jobs: Sequence[Job]
    loss: Callable[[list[Any]], dict[str, Tensor]]
    """Runs the model on the jobs' results. It returns no terms if the batch holds no label."""


class Sampler(Protocol):
    cache_size: int
    """How many results of jobs with keys are worth keeping."""

    def mini_epoch(self, iteration: int, rng: Rng) -> list[Batch]:
        """Plan the next few batches, from ``iteration`` on, without reading or running anything.

        The plan must depend only on the arguments, as every worker makes its own copy.
        """


class Loader:
    """Gives the results of jobs, which must be asked for in the order of ``upcoming``.

    Args:
        upcoming: Lists the jobs of the rest of the run.
        cache_size: The sampler's.
        workers: How many processes work ahead. With 0, each job runs here when it is asked for.
        batch: The number of jobs to keep ready.
    """

    def __init__(
        self, upcoming: Callable[[], Iterator[Job]], cache_size: int, workers: int, batch: int
    ) -> None:
        self._result = _cached(self._fetch if workers else lambda job: job.run(), cache_size)
        self._ready: Iterator[Any] = iter(())
        if workers:
            loader = DataLoader(
                _Prefetched(upcoming, cache_size),
                batch_size=None,
                num_workers=workers,
                collate_fn=lambda result: result,
                prefetch_factor=max(2, math.ceil(batch / workers)),
                multiprocessing_context="fork",  # datasets hold closures, which do not pickle
                generator=torch.Generator(),  # or it would draw from the one that dropout uses
            )
            self._ready = iter(loader)

    def results(self, jobs: Sequence[Job]) -> list[Any]:
        return [self._result(job) for job in jobs]

    def close(self) -> None:
        """Stop the workers, which a ``DataLoader`` does when its iterator is dropped."""
        self._ready = iter(())

    def _fetch(self, job: Job) -> Any:
        key, result = next(self._ready)
        if isinstance(result, HmnetError):
            raise result
        assert key == job.key, "the workers follow another plan"
        return result


class _Prefetched(IterableDataset[tuple[Hashable, Any]]):
    """The results that the loader's cache will lack, in order. The workers take turns at them."""

    def __init__(self, upcoming: Callable[[], Iterator[Job]], cache_size: int) -> None:
        self._upcoming, self._cache_size = upcoming, cache_size

    def __iter__(self) -> Iterator[tuple[Hashable, Any]]:
        worker = get_worker_info()
        assert worker is not None
        for job in islice(self._cache_misses(), worker.id, None, worker.num_workers):
            try:
                yield job.key, job.run()
            except HmnetError as error:  # a DataLoader would put a traceback into its message
                yield job.key, error

    def _cache_misses(self) -> Iterator[Job]:
        missed: list[Job] = []
        look_up = _cached(missed.append, self._cache_size)
        for job in self._upcoming():
            look_up(job)
            if missed:
                yield missed.pop()


def _cached(function: Callable[[Job], Any], size: int) -> Callable[[Job], Any]:
    remembered = lru_cache(size)(function)
    return lambda job: function(job) if job.key is None else remembered(job)
