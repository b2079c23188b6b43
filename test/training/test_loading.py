import os
from functools import partial

import pytest
import torch

from hmnet_ros.errors import RecordingError
from hmnet_ros.training.loading import Job, Loader

KEYS = [1, 2, 1, None, 3, 2, None, 3, 1]


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_any_number_of_workers_runs_the_same_jobs_and_draws_no_random_number(workers):
    jobs = [Job(partial(lambda i: (i, os.getpid()), i), key) for i, key in enumerate(KEYS)]
    state = torch.get_rng_state()
    loader = Loader(jobs.__iter__, 2, workers, batch=2)
    numbers, processes = zip(*loader.results(jobs[:4]), *loader.results(jobs[4:]), strict=True)
    loader.close()
    assert numbers == (0, 1, 0, 3, 4, 5, 6, 4, 8)  # a cache of two has dropped the keys 2 and 1
    assert len(set(processes) - {os.getpid()}) == workers
    assert torch.equal(torch.get_rng_state(), state)


def test_a_workers_error_arrives_as_one_line_when_its_batch_is_due():
    def fail():
        raise RecordingError("a.h5 is damaged")

    jobs = [Job(int), Job(fail)]
    loader = Loader(jobs.__iter__, 0, workers=1, batch=2)
    assert loader.results(jobs[:1]) == [0]
    with pytest.raises(RecordingError, match=r"^a\.h5 is damaged$"):
        loader.results(jobs[1:])
    loader.close()
