"""Files become a cohort, a split and fitted preprocessing."""
