"""Small helpers of the kinds that CuTe DSL libraries are made of. Those with inline PTX drop their `loc`."""
import cutlass
import cutlass.cute as cute
from cutlass import Float32, Int32, Int64, const_expr
from cutlass._mlir.dialects import llvm, nvvm
from cutlass.cutlass_dsl import T, dsl_user_op


@cute.jit
def warp_prefix_sum(value: Int32, lane: Int32) -> Int32:
    for level in cutlass.range_constexpr(5):
        offset = 1 << level
        below = cute.arch.shuffle_sync_up(value, offset=offset, mask_and_clamp=0)
        if lane >= offset:
            value += below
    return value


@cute.jit
def fill_out_of_bounds(tile: cute.Tensor, count: Int32, filler: cutlass.Constexpr):
    thread, _, _ = cute.arch.thread_idx()
    if const_expr(filler is None):
        filler = 0.0
    if thread >= count:
        tile[thread] = Float32(filler)


@dsl_user_op
def sqrt_approx(x: Float32, *, loc=None, ip=None) -> Float32:
    operand = Float32(x).ir_value()
    root = llvm.inline_asm(T.f32(), [operand], "sqrt.approx.f32 $0, $1;", "=f,f", has_side_effects=False)
    return Float32(root)


@dsl_user_op
def atomic_add(pointer: cute.Pointer, amount: Int32, *, loc=None, ip=None) -> Int32:
    return Int32(nvvm.atomicrmw(op=nvvm.AtomicOpKind.ADD, ptr=pointer.llvm_ptr, a=Int32(amount).ir_value()))


@dsl_user_op
def pack(low: Float32, high: Float32, *, loc=None, ip=None) -> Int64:
    halves = [Float32(low).ir_value(), Float32(high).ir_value()]
    return Int64(llvm.inline_asm(T.i64(), halves, "mov.b64 $0, {$1, $2};", "=l,f,f", has_side_effects=False))


@dsl_user_op
def in_block(pointer: cute.Pointer, rank: Int32, *, loc=None, ip=None) -> Int32:
    """The address that this shared memory has in another block of the cluster."""
    operands = [pointer.toint().ir_value(), Int32(rank).ir_value()]
    return Int32(llvm.inline_asm(T.i32(), operands, "mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r"))


@dsl_user_op
def store_remote(word: Int64, slot: cute.Pointer, barrier: cute.Pointer, rank: Int32, *, loc=None, ip=None):
    operands = [in_block(slot, rank).ir_value(), word.ir_value(), in_block(barrier, rank).ir_value()]
    code = "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [$0], $1, [$2];"
    llvm.inline_asm(None, operands, code, "r,l,r", has_side_effects=True)


def length(x, y):
    """A plain Python function, which the DSL traces through."""
    squares = x * x + y * y
    return sqrt_approx(squares)
