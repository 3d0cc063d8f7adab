"""Runs the kernels that the arguments name, and says whether each result is right, with a digest of its bits."""
import sys
import zlib

import numpy as np
from device import RESIDENT_BLOCKS, host, tensor

import gluon_kernels
import kernels
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor


def numbers(*shape, dtype=np.float16):
    """Multiples of 1/8, so that sums of products are exact."""
    return (np.random.default_rng(shape).integers(-8, 9, shape) / 8).astype(dtype)


def soft(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax(rows=12):
    X = np.arange(rows * 100, dtype=np.float32).reshape(rows, 100) / 64
    source, result = tensor(X), tensor(np.zeros_like(X))
    wanted = 9
    kernels.softmax[(rows,)](result, source, 100, BLOCK=128)  # softmax
    return result, soft(X)


def wide_softmax():
    """Its sums depend on the layout, which gives each thread several elements."""
    X = np.random.default_rng(0).normal(size=(4, 500)).astype(np.float32)
    result = tensor(np.zeros_like(X))
    kernels.softmax[(4,)](result, tensor(X), 500, BLOCK=512)
    return result, soft(X)


def padded_softmax():
    """The rows of its input are the first 100 of 128."""
    X = np.arange(128, dtype=np.float32).reshape(1, 128).repeat(2, 0) / 64
    result = tensor(np.zeros((1, 100), np.float32))
    kernels.softmax[(1,)](result, tensor(X)[:, :100], 100, BLOCK=128)
    return result, soft(X[:1, :100])


def long_softmax():
    return softmax(RESIDENT_BLOCKS * 16)


def matmul():
    A, B = numbers(128, 96), numbers(96, 128)
    product = tensor(np.zeros((128, 128), np.float16))
    kernels.matmul[(2, 2)](product, tensor(A), tensor(B), 128, 128, 96, TILE=64, DEPTH=32)
    return product, A.astype(np.float32) @ B


def attention():
    q, k, v = numbers(3, 2, 64, 16)
    every_k, every_v = k[:], v[:]
    result = tensor(np.zeros_like(q))
    kernels.attention[(1, 2)](result, tensor(q), tensor(k), tensor(v), 0.25, 64, ROWS=64, KEYS=32, DIM=16, CAUSAL=True)
    S = np.where(np.tri(64), q.astype(np.float32) @ k.transpose(0, 2, 1) / 4, -np.inf)
    return result, soft(S) @ v


def pipeline():
    A, B = numbers(64, 192), numbers(192, 64)
    layout = gl.NVMMASharedLayout.get_default_for([64, 64], gl.float16)
    a, b = (TensorDescriptor.from_tensor(tensor(each), [64, 64], layout) for each in (A, B))
    product = tensor(np.zeros((64, 64), np.float32))
    gluon_kernels.pipeline[(1,)](product, a, b, 192, TILE=64)
    return product, A.astype(np.float32) @ B


def specialised():
    X = numbers(3, 128, dtype=np.float32)
    sums = tensor(np.zeros(128, np.float32))
    gluon_kernels.specialised[(1,)](sums, tensor(X), 3, SIZE=128)
    return sums, X.sum(0)


def portable():
    X = numbers(32, 32, dtype=np.float32)
    result = tensor(np.zeros_like(X))
    gluon_kernels.portable[(1,)](result, tensor(X), 32, SIZE=32, LANES=32)
    return result, X.T


for name in sys.argv[1:]:
    found, expected = globals()[name]()
    found = host(found)
    print(name, "is", "right" if np.allclose(found, expected, 2e-3, 2e-3) else "wrong", zlib.crc32(found))
