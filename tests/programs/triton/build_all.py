"""Compiles test kernels for sm_90, and copies NAME.cubin, NAME.ptx and Triton's nvdisasm into a folder."""
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
import triton
from kernel_programs import PROGRAMS, KernelProgram, compile_program

HERE = "tests/programs/triton/across_files.py"
KERNELS = PROGRAMS | {
    "spread": KernelProgram(HERE, "spread", {"out": "*fp32", "source": "*fp32", "steps": "i32"}),
    "product": KernelProgram(HERE, "product", {"out": "*fp32", "a": "*fp16", "b": "*fp16", "n": "i32"}),
}

folder = Path(sys.argv[1])
folder.mkdir()
for request in sys.argv[2:]:
    name, _, copy = request.partition("=")
    kernel = compile_program(KERNELS[name], Path(copy) if copy else None)
    (folder / f"{name}.cubin").write_bytes(kernel.asm["cubin"])
    (folder / f"{name}.ptx").write_text(kernel.asm["ptx"])
(folder / "nvdisasm").symlink_to(triton.knobs.nvidia.nvdisasm.path)
