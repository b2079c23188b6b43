"""Metrics, and the protocols by which models are scored."""
