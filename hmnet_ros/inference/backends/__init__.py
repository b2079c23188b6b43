"""The tuned paths: faster operators, swapped in under the one model definition."""
