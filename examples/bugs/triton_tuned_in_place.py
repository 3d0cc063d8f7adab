"""The first call adds the bias many times over; later calls add it once."""
import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256})], key=["n"])  # bug
@triton.jit
def add_bias(x, bias, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) + bias, mask=at < n)


x = torch.zeros(1000, device="cuda")
add_bias[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, 1.0, 1000)
print("sum", x.sum().item(), "should be 1000.0")
