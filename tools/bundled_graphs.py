"""Rewrites the bundled models' ONNX graphs. They hold no weights, so new weights of the same sizes
need no new graphs. A change to a network's code or sizes does, and a test says so.
"""

import shutil

from hmnet_ros.models.graphs.graph_set import BUNDLED_GRAPHS
from hmnet_ros.models.graphs.operators import trace_operators
from hmnet_ros.models.weights import load_weights
from hmnet_ros.models.zoo import BUNDLED


def current_graphs():
    """What each file should hold, by its path."""
    return {
        BUNDLED_GRAPHS / weights.stem / f"{name}.onnx": graph
        for weights in set(BUNDLED.values())
        for name, graph in trace_operators(load_weights(weights)).items()
    }


if __name__ == "__main__":
    graphs = current_graphs()
    shutil.rmtree(BUNDLED_GRAPHS)
    for path, graph in graphs.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(graph.SerializeToString())
