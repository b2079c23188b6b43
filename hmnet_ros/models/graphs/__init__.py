"""Models as ONNX graphs: writing them from the torch modules, and reading them without torch."""
