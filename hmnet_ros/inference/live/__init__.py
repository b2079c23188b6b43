"""Keeping a model current on a stream that does not wait for it."""
