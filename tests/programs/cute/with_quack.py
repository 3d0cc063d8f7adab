"""quack's own softmax over rows of the given length. Row r holds (n % 17) / 4 + r at column n."""
import sys

import numpy as np
import torch
from cutlass import Float32
from quack.softmax import Softmax, softmax

columns = int(sys.argv[1])
rows = np.float32(np.arange(columns) % 17 / 4 + np.arange(4)[:, None])
if torch.cuda.is_available():
    result = softmax(torch.from_numpy(rows).cuda()).cpu().numpy()
else:  # quack's PyTorch operator takes only CUDA tensors. This is what it runs.
    from simulated import Tensor

    x, result = torch.tensor(rows).numpy(), torch.empty(rows.shape).numpy()  # PyTorch aligns them.
    Softmax.compile(Float32, Float32, columns)(Tensor(x), Tensor(result))
expected = np.exp(rows - rows.max(1, keepdims=True))
print("correct:", np.allclose(result, expected / expected.sum(1, keepdims=True), rtol=1e-4))
