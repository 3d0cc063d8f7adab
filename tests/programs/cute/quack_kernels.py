"""quack's own kernels, on shapes that its tiles do not fit. Prints a digest of each one's results.

The arguments name those to run. quack's PyTorch operators take only CUDA tensors, so this calls what they call.
"""
import hashlib
import sys

import torch
from cutlass import BFloat16, Float16, Float32, Int64
from quack.cross_entropy import CrossEntropy, CrossEntropyBackward
from quack.rms_final_reduce import _compile_rms_final_reduce
from quack.rmsnorm import _compile_rmsnorm_bwd, _compile_rmsnorm_fwd
from quack.softmax import Softmax, SoftmaxBackward
from quack.topk import TopK, TopKBackward
from quack.transform.hadamard import HadamardTransform

ROWS = 5
KERNELS = {}


def run(compiled, *arguments):
    """Tensors are changed in place."""
    tensors = {id(each): each for each in arguments if isinstance(each, torch.Tensor)}
    if torch.cuda.is_available():
        given = {key: each.cuda() for key, each in tensors.items()}
    else:
        from simulated import Tensor

        given = {key: Tensor(each) for key, each in tensors.items()}
    compiled(*(given.get(id(each), each) for each in arguments))
    for key, each in tensors.items():
        if torch.cuda.is_available():
            each.copy_(given[key])
    return list(tensors.values())


def some(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def room(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype)


def kernel(function):
    KERNELS[function.__name__] = function


@kernel
def softmax():
    return run(Softmax.compile(Float32, Float32, 200), some(ROWS, 200), room(ROWS, 200))


@kernel
def softmax_of_a_view():
    wide = some(ROWS, 256, dtype=torch.bfloat16)
    return run(Softmax.compile(BFloat16, BFloat16, 200), wide[:, :200], room(ROWS, 256, dtype=torch.bfloat16)[:, :200])


@kernel
def softmax_in_a_cluster():
    return run(Softmax.compile(Float16, Float16, 20000), some(1, 20000, dtype=torch.float16), room(1, 20000, dtype=torch.float16))


@kernel
def softmax_backward():
    return run(SoftmaxBackward.compile(Float32, Float32, Float32, 200), some(ROWS, 200), some(ROWS, 200), room(ROWS, 200))


@kernel
def rms_norm():
    compiled = _compile_rmsnorm_fwd(Float32, Float32, Float32, Float32, None, Float32, 200, True, False, False, False)
    return run(compiled, some(ROWS, 200), some(200), None, some(ROWS, 200), room(ROWS, 200), room(ROWS, 200), room(ROWS), None, 1e-6)


@kernel
def layer_norm():
    compiled = _compile_rmsnorm_fwd(Float32, Float32, None, Float32, Float32, None, 200, True, True, True, False)
    return run(compiled, some(ROWS, 200), some(200), some(200), None, room(ROWS, 200), None, room(ROWS), room(ROWS), 1e-6)


@kernel
def rms_norm_backward():
    compiled = _compile_rmsnorm_bwd(200, Float32, Float32, Float32, Float32, False, None, None, True)
    return run(compiled, some(ROWS, 200), some(200), some(ROWS, 200), None, some(ROWS), None, room(ROWS, 200), room(2, 200), None, None, 2)


@kernel
def final_reduce():
    return run(_compile_rms_final_reduce(Float32, 40), some(ROWS, 40).abs(), room(ROWS), 1.0, 1e-6)


@kernel
def cross_entropy():
    compiled = CrossEntropy.compile(Float32, Int64, None, 200, True, True, None, None)
    return run(compiled, some(ROWS, 200), torch.tensor([3, 199, -100, 0, 7]), None, room(ROWS), room(ROWS), room(ROWS, 200), None, -100)


@kernel
def cross_entropy_backward():
    compiled = CrossEntropyBackward.compile(Float32, Int64, 200, None)
    return run(compiled, some(ROWS, 200), torch.tensor([3, 199, -100, 0, 7]), some(ROWS), room(ROWS, 200), some(ROWS), None, -100)


@kernel
def top_k():
    return run(TopK.compile(Float32, 64, 8, True), some(ROWS, 64), room(ROWS, 8), room(ROWS, 8, dtype=torch.int32))


@kernel
def top_k_backward():
    indices = torch.arange(ROWS * 8, dtype=torch.int32).view(ROWS, 8)
    return run(TopKBackward.compile(Float32, Float32, Float32, 64, 8, True), some(ROWS, 8), some(ROWS, 8), indices, room(ROWS, 64))


@kernel
def hadamard():
    return run(HadamardTransform.compile(Float32, 512), some(ROWS, 512), room(ROWS, 512), 0.5, 4)


for name in sys.argv[1:] or KERNELS:
    torch.manual_seed(0)
    results = b"".join(each.contiguous().view(torch.uint8).numpy().tobytes() for each in KERNELS[name]())
    print("digest", name, hashlib.sha256(results).hexdigest()[:16], flush=True)
