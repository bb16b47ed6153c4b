"""The baselines that are not networks."""
