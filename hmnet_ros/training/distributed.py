"""The processes of a ``torchrun``, or the only one."""

from __future__ import annotations

import torch.distributed
from torch import Tensor

from hmnet_ros.errors import SettingError


def rank() -> int:
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


def count() -> int:
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def own_lanes(batch: int) -> range:
    """This process's places in a batch. Data depend on the place, and not on who works on it."""
    if batch % (2 * count()):
        raise SettingError(f"batch must be a multiple of {2 * count()}, twice the processes")
    share = batch // count()
    return range(rank() * share, (rank() + 1) * share)


def averaged(tensor: Tensor) -> Tensor:
    """Over all processes, in place."""
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(tensor)
    return tensor.div_(count())
