"""Spaces, TPE, ASHA and promotion: the only home of Ray and Optuna."""
