"""Any scikit-survival-style estimator as a method."""
