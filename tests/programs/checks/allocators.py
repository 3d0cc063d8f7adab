"""Prints the allocators whose results hold the init check's mark, and then uses `empty` as compilers do."""
import sys
import threading

import numpy as np
from numpy import empty


def is_marked(array):
    return array.size > 0 and set(np.ravel(array).view("uint32").tolist()) == {0x7FA4A5C3}


def with_numpy():
    import numba

    model = np.zeros((2, 3), "float32")
    yield "empty", np.empty((2, 3), "float32", order="F")
    yield "imported", empty(3, dtype="int32")
    yield "hot", [np.empty(4, "float32") for _ in range(1000)][-1]
    yield "complex", np.empty(3, "complex64")
    yield "like", np.empty_like(model)
    yield "zeros_like", np.zeros_like(model)
    yield "nothing", np.empty(0, "float32")
    assert np.empty(2, object).tolist() == [None, None]
    assert numba.njit(jitted)(5) == 5


def jitted(n):
    return np.empty(n).size


def scripted(x):
    return torch.empty(3).fill_(2.0) + x.new_empty(3).fill_(1.0)


def with_torch():
    model = torch.zeros(2, 3)
    yield "empty", torch.empty(2, 3, requires_grad=True).detach()
    yield "like", torch.empty_like(model)
    yield "strided", torch.empty_strided((2, 3), (1, 2))
    yield "new", model.new_empty(*model.shape)
    yield "out", torch.empty(2, 3, out=model)
    with torch.device("cpu"), torch.inference_mode():
        yield "mode", torch.empty(3)
    with torch.device("meta"):
        assert torch.empty(3).is_meta
    assert torch.vmap(torch.empty_like)(model).shape == (2, 3)
    assert torch.jit.script(scripted)(model).tolist() == [3.0] * 3
    assert torch.compile(scripted, backend="aot_eager", fullgraph=True)(model).tolist() == [3.0] * 3


def report(arrays):
    print("marked:", *(name for name, array in arrays if is_marked(np.asarray(array))))


if "torch" in sys.argv:
    import torch

    report(with_torch())
else:
    thread = threading.Thread(target=report, args=[with_numpy()])
    thread.start()  # started
    thread.join()
