import triton
import triton.language as tl


@triton.jit
def fetch(source, i):
    return tl.load(source + i)  # first load


@triton.jit
def relay(source, i):
    return fetch(source, i)  # first relay
