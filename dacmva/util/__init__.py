"""Helpers that know nothing of cohorts or models."""
