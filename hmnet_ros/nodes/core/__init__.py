"""What the nodes share: the base node, parameters, topics, diagnostics and the process."""
