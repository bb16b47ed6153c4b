"""PyTorch modules, losses and the training loop."""
