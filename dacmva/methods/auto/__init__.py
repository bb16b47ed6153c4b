"""The default method: learn risk from A on everyone, then teach it to a model of B."""
