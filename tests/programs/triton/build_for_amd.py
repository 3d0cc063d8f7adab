"""Compiles the debug variants of the portable kernels for gfx942."""
import gluon_kernels
import kernels
import triton
from pkdb.languages.triton.probing import build
from pkdb.languages.triton.probing.trace import Recipe
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

for kernel, types, constants, recipe in [
    (kernels.softmax, "*fp32 *fp32 i32", {"BLOCK": 512}, Recipe(checks=frozenset({"bounds", "nan"}), watches=1)),
    (kernels.matmul, "*fp16 *fp16 *fp16 i32 i32 i32", {"TILE": 32, "DEPTH": 16}, Recipe()),
    (kernels.attention, "*fp16 *fp16 *fp16 *fp16 fp32 i32", {"ROWS": 32, "KEYS": 16, "DIM": 16, "CAUSAL": True}, Recipe()),
    (gluon_kernels.portable, "*fp32 *fp32 i32", {"SIZE": 32, "LANES": 64}, Recipe()),
]:
    signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, signature, constants)
    ordinary = triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
    traced = build.trace_variant(build.Ordinary(source, ordinary.metadata, ordinary.metadata_group), recipe)
    if build.compile_variant(traced).asm["amdgcn"].count("s_sleep 63") >= 1:
        print(kernel.__name__, "can park")
