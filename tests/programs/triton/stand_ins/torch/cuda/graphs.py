"""The simulated GPU drops a captured launch, so a replay does nothing."""
import torch


class CUDAGraph:
    def capture_begin(self):
        pass

    def capture_end(self):
        pass

    def replay(self):
        pass
