"""As much of PyTorch as pkdb's hook for its graphs needs, for the simulated GPU."""
version = None


class Tensor:
    pass
