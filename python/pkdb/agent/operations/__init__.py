"""The `nan` and `inf` checks of PyTorch's own operations. src/operations has the observer and its policy."""
