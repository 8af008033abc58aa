"""PyTorch layers, losses and the training loop. All are deterministic on a CPU and on a GPU."""
