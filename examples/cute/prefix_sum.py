"""Running totals within each warp, and the length of each row of a matrix."""
import cutlass
import cutlass.cute as cute
from cutlass import Float32, Int32
from cutlass.cute.runtime import from_dlpack

from helpers import atomic_add, fill_out_of_bounds, length, warp_prefix_sum

THREADS = 64


@cute.kernel
def scan(counts: cute.Tensor, totals: cute.Tensor, grand_total: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    index = block * THREADS + thread
    lane = thread % 32
    total = warp_prefix_sum(counts[index], lane)
    totals[index] = total
    if lane == 31:
        atomic_add(grand_total.iterator, total)


@cute.kernel
def lengths(points: cute.Tensor, out: cute.Tensor, rows: Int32):
    thread, _, _ = cute.arch.thread_idx()
    tile = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(THREADS))
    fill_out_of_bounds(tile, rows, -1.0)
    if thread < rows:
        row = cute.make_rmem_tensor(4, Float32)
        cute.autovec_copy(points[thread, None], row)
        so_far = Float32(0.0)
        for column in range(points.shape[1]):
            so_far = length(so_far, row[column])
        tile[thread] = so_far
    cute.arch.barrier()
    out[thread] = tile[thread]


@cute.jit
def launch(counts, totals, grand_total, points, out):
    scan(counts, totals, grand_total).launch(grid=(cute.size(counts) // THREADS, 1, 1), block=(THREADS, 1, 1))
    lengths(points, out, points.shape[0]).launch(grid=(1, 1, 1), block=(THREADS, 1, 1))


if __name__ == "__main__":
    import torch

    counts = torch.tensor([n % 7 for n in range(128)], dtype=torch.int32, device="cuda")
    totals = torch.zeros(128, dtype=torch.int32, device="cuda")
    grand_total = torch.zeros(1, dtype=torch.int32, device="cuda")
    points = torch.tensor([[3.0 * n, 4.0 * n, 12.0 * n, 0.0] for n in range(40)], device="cuda")
    out = torch.zeros(THREADS, device="cuda")
    launch(*map(from_dlpack, (counts, totals, grand_total, points, out)))
    print("total", grand_total.tolist()[0], "length", round(out.tolist()[2]))
