"""Checks of a cohort as it came out, which catch what no list of names could."""
