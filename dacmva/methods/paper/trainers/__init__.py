"""The networks' training steps. Only workers import these, as they need PyTorch."""
