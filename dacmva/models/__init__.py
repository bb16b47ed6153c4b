"""Networks, losses, the time grid and the saved model."""
