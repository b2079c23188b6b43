"""Training in several processes under ``torchrun``. Everything here also works in a single one."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch.distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hmnet_ros.errors import SettingError

_KEPT_GROUPS: list[object] = []
"""DDP must never be a process group's last owner. It would free the group while it holds the GIL,
and wait for ever for a gloo thread that needs the GIL to finish."""


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes of a ``torchrun``, if this is one."""
    if not torch.distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # DDP also compares the strides of axes of length 1, which do not affect the layout.
    warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    # The other processes wait while the first validates, which can take hours.
    torch.distributed.init_process_group(timeout=timedelta(days=1))
    yield
    torch.distributed.destroy_process_group()


def rank() -> int:
    return torch.distributed.get_rank() if torch.distributed.is_initialized() else 0


def world_size() -> int:
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def local_elements(batch: int) -> range:
    """The indices of this process's batch elements.

    An HMNet's data are seeded by that index, so they do not depend on the number of processes.
    """
    if batch % (2 * world_size()):
        raise SettingError(
            f"batch must be a multiple of {2 * world_size()}, which is twice the number of "
            f"processes, not {batch}"
        )
    share = batch // world_size()
    return range(rank() * share, (rank() + 1) * share)


def averaged(tensor: Tensor) -> Tensor:
    """The mean over all processes, computed in place."""
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(tensor)
    return tensor.div_(world_size())


class _TotalLoss(nn.Module):
    """Makes a batch's many calls into the model one forward pass, which is what DDP expects."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, compute: Callable[[], dict[str, Tensor]]) -> tuple[Tensor, dict[str, float]]:
        if terms := compute():
            values = torch.stack(list(terms.values()))
            return values.sum(), dict(zip(terms, values.tolist(), strict=True))
        # This process has no label, but the others wait for its backward pass.
        return 0 * next(p for p in self.model.parameters() if p.requires_grad).sum(), {}


def total_loss(model: nn.Module) -> nn.Module:
    """A module that takes a function for the loss terms, and returns their sum and their values.

    The backward pass of that sum averages the model's gradients over all processes.
    """
    if not torch.distributed.is_initialized():
        return _TotalLoss(model)
    _KEPT_GROUPS.append(torch.distributed.group.WORLD)
    # A batch without frames leaves the image branch unused. This option also keeps DDP from
    # regrouping its buckets after the first iteration, which would make a resumed run round
    # differently from an unbroken one.
    return DistributedDataParallel(_TotalLoss(model), find_unused_parameters=True)
