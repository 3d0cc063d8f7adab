"""Correct Triton kernels, for the tests of debug variants."""
import triton
import triton.language as tl


@triton.jit
def centre(values):
    top = tl.max(values, axis=0)  # top
    return values - top  # centred


@triton.jit
def softmax(out, inp, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)  # row
    cols = tl.arange(0, BLOCK)  # cols
    x = tl.load(inp + row * n + cols, mask=cols < n, other=-float("inf"))  # x
    z = centre(x)  # z
    e = tl.exp(z)  # e
    total = tl.sum(e, axis=0)  # total
    tl.store(out + row * n + cols, e / total, mask=cols < n)  # stored


@triton.jit
def matmul(c, a, b, M, N, K, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    a_ptrs = a + rows[:, None] * K + inner[None, :]
    b_ptrs = b + inner[:, None] * N + cols[None, :]
    acc = tl.zeros((TILE, TILE), tl.float32)  # zeroed
    for k in range(0, K, DEPTH):  # loop
        left = tl.load(a_ptrs)  # left
        right = tl.load(b_ptrs)
        acc = tl.dot(left, right, acc)  # dot
        a_ptrs += DEPTH  # advanced
        b_ptrs += DEPTH * N
    result = acc.to(tl.float16)  # rounded
    tl.store(c + rows[:, None] * N + cols[None, :], result)  # written


@triton.jit
def attend(acc, total, top, q, k_ptrs, v_ptrs, rows, keys, scale, CAUSAL: tl.constexpr):
    k = tl.load(k_ptrs)
    scores = tl.dot(q, tl.trans(k)) * scale
    if CAUSAL:
        scores = tl.where(rows[:, None] >= keys[None, :], scores, -float("inf"))
    new_top = tl.maximum(top, tl.max(scores, 1))  # scored
    p = tl.exp(scores - new_top[:, None])
    shrink = tl.exp(top - new_top)  # weighted
    total = total * shrink + tl.sum(p, 1)
    v = tl.load(v_ptrs)
    acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
    return acc, total, new_top  # attended


@triton.jit
def attention(out, Q, K, V, scale, N, ROWS: tl.constexpr, KEYS: tl.constexpr, DIM: tl.constexpr, CAUSAL: tl.constexpr):
    head = tl.program_id(1) * N * DIM
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    dims = tl.arange(0, DIM)
    q = tl.load(Q + head + rows[:, None] * DIM + dims[None, :])
    top = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    acc = tl.zeros((ROWS, DIM), tl.float32)
    for first in range(0, N, KEYS):
        keys = first + tl.arange(0, KEYS)
        offsets = head + keys[:, None] * DIM + dims[None, :]
        acc, total, top = attend(acc, total, top, q, K + offsets, V + offsets, rows, keys, scale, CAUSAL)
    acc = acc / total[:, None]  # normalised
    tl.store(out + head + rows[:, None] * DIM + dims[None, :], acc.to(tl.float16))
