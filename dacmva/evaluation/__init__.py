"""Metrics, the bootstrap and comparisons, as pure functions on arrays."""
