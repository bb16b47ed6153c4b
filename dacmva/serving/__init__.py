"""Using a saved model on new patients."""
