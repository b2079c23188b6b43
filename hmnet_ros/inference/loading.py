"""Gives a model the back end that suits it and its device. Each is imported only if it is used."""

from __future__ import annotations

import platform
from collections.abc import Callable, Sequence

from hmnet_ros.common.system import default_threads
from hmnet_ros.inference.backends.network import Network, TrackerNetwork
from hmnet_ros.inference.backends.onnx_network import OnnxNetwork, OnnxTracker
from hmnet_ros.inference.backends.onnx_session import providers_for
from hmnet_ros.inference.devices import Placement, place
from hmnet_ros.models import zoo
from hmnet_ros.models.ceutrack import TrackerSpec

_CAN_PACK = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def load_network(
    model: zoo.ModelName,
    tasks: Sequence[str],
    sensor: tuple[int, int],
    device: str,
    tuned: bool,
    threads: int | None,
    score_threshold: Callable[[], float],
) -> Network:
    """``score_threshold`` gives the current one, below which a detection head may skip work."""
    where, threads = _placement(device, model), threads or default_threads()
    if _runs_stored_graphs(model, where, tuned):
        graphs = zoo.stored_graphs(model, tasks)
        size = next(iter(graphs.specs.values())).size(*sensor)
        return OnnxNetwork(graphs, size, where.device, threads, tuned)
    hmnet = zoo.load_hmnet(model, sensor, tasks)
    size = hmnet.spec.size(*sensor)

    from hmnet_ros.inference.backends.torch_network import TorchNetwork
    from hmnet_ros.models.graphs.operators import traced

    if _runs_traced_graphs(hmnet.spec.architecture.is_wide, where, tuned):
        return OnnxNetwork(traced(hmnet), size, where.device, threads)
    network = TorchNetwork(hmnet, size, where.device)
    if tuned and where.device == "cpu":
        network.tune_for_cpu(threads, score_threshold)
    elif tuned:
        network.tune_for_cuda()
    return network


def load_tracker_network(
    model: zoo.ModelName, device: str, tuned: bool, threads: int | None
) -> TrackerNetwork:
    where, threads = _placement(device, model), threads or default_threads()
    if _runs_stored_graphs(model, where, tuned):
        return OnnxTracker(zoo.stored_graphs(model, [TrackerSpec.task]), where.device, threads)
    tracker = zoo.load_tracker(model)

    from hmnet_ros.inference.backends.torch_network import TorchTracker
    from hmnet_ros.models.graphs.operators import traced

    if _runs_traced_graphs(tracker.spec.architecture.is_wide, where, tuned):
        return OnnxTracker(traced(tracker), where.device, threads)
    network = TorchTracker(tracker, where.device)
    if tuned and where.device == "cpu":
        network.tune_for_cpu(threads)
    elif tuned:
        network.tune_for_cuda()
    return network


def _placement(device: str, model: zoo.ModelName) -> Placement:
    if (where := place(device, model)).is_provider:
        providers_for(where.device)  # so that a missing one is named before a download
    return where


def _runs_stored_graphs(model: zoo.ModelName, where: Placement, tuned: bool) -> bool:
    bundled = model in zoo.BUNDLED
    return zoo.is_exported(model) or (bundled and _runs_traced_graphs(False, where, tuned))


def _runs_traced_graphs(wide: bool, where: Placement, tuned: bool) -> bool:
    """On a CPU, only a wide model gains from torch's packed layers."""
    return where.is_provider or (tuned and where.device == "cpu" and not (wide and _CAN_PACK))
