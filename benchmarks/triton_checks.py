"""What the checks cost in Triton kernels.

python benchmarks/triton_checks.py run      launches, beside compute-sanitizer; needs a Hopper GPU
python benchmarks/triton_checks.py code     the lean variants' machine code and build times; needs no GPU
"""

import functools
import importlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "programs/triton")]
from driver import run  # noqa: E402

PROGRAM = Path(__file__).resolve().parent / "programs/triton_checked.py"
CHECKS = ("bounds", "nan", "bounds,nan,inf", "race", "init")
TOOLS = ("memcheck", "racecheck", "initcheck")


def time_launches() -> None:
    def figures(output: str) -> dict[str, float]:
        found = {name: float(value) for name, value in re.findall(r"^(\w+) ([\d.]+)$", output, re.MULTILINE)}
        assert found, output
        return found

    def report(name: str, found: dict[str, float]) -> None:
        ratios = (
            f"{each} {found[each]:.3f} ms ({found[each] / plain[each]:.2f})"
            for each in found
            if each != "MiB"
        )
        print(f"{name}: {', '.join(ratios)}; holds {found['MiB'] - plain['MiB']:.0f} MiB more", flush=True)

    plain = figures(run("--batch", PROGRAM).output)
    report("unchecked", plain)
    for checks in CHECKS:
        report(f"--check {checks}", figures(run("--batch", "--check", checks, PROGRAM).output))
    for tool in TOOLS if shutil.which("compute-sanitizer") else ():
        command = ["compute-sanitizer", "--tool", tool, sys.executable, PROGRAM]
        report(tool, figures(subprocess.run(command, capture_output=True, text=True, check=False).stdout))


def long_kernel(folder: Path, statements: int) -> object:
    steps = (
        f"    v{each % 20} = v{each % 20} * 1.5 + "
        + (str(each) if each % 10 else f"tl.load(x + at + {each})")
        for each in range(statements)
    )
    lines = [
        "import triton, triton.language as tl",
        "@triton.jit",
        "def long(x, out):",
        "    at = tl.arange(0, 128)",
    ]
    lines += [f"    v{each} = tl.load(x + at) + {each}" for each in range(20)]
    lines += [*steps, "    tl.store(out + at, " + " + ".join(f"v{each}" for each in range(20)) + ")"]
    (folder / f"long{statements}.py").write_text("\n".join(lines) + "\n")
    importlib.invalidate_caches()
    return importlib.import_module(f"long{statements}").long


def compare_code(folder: Path) -> None:
    os.environ |= {"TRITON_CACHE_DIR": str(folder / "triton"), "PKDB_CACHE_DIR": str(folder / "pkdb")}
    sys.path.insert(0, str(folder))
    import kernels
    import triton
    from pkdb.languages.triton.arguments import pointers_of
    from pkdb.languages.triton.lean.build import Flavour, build
    from pkdb.languages.triton.probing.build import Ordinary
    from triton.backends.compiler import GPUTarget

    def timed(work):
        began = sum(os.times()[:4])
        return work(), sum(os.times()[:4]) - began

    def code(cubin: object) -> str:
        command = [triton.knobs.nvidia.cuobjdump.path, "-sass", "-res-usage", cubin]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", text).groups()
        opcodes = re.findall(r"^\s+/\*\w+\*/\s+(?:@\S+ )?(?!NOP)(\w+)", text, re.MULTILINE)
        counts = (f"{opcodes.count(each)} {each}" for each in ("BAR", "LDGSTS", "HGMMA"))
        return f"{len(opcodes)} instructions, {registers} registers, {stack} bytes spilt, {', '.join(counts)}"

    attention = {"ROWS": 128, "KEYS": 128, "DIM": 128, "CAUSAL": True}
    cases = {
        "softmax": (kernels.softmax, ["*fp32", "*fp32", "i32"], {"BLOCK": 1024}, 4),
        "matmul": (kernels.matmul, ["*fp16"] * 3 + ["i32"] * 3, {"TILE": 128, "DEPTH": 64}, 4),
        "attention": (kernels.attention, ["*fp16"] * 4 + ["fp32", "i32"], attention, 8),
        **{f"{each} statements": (long_kernel(folder, each), ["*fp32"] * 2, {}, 4) for each in (200, 2000)},
    }
    for name, (kernel, types, constants, warps) in cases.items():
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        aligned = {(at,): [["tt.divisibility", 16]] for at, each in enumerate(types) if each != "fp32"}
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        options = {"target": GPUTarget("cuda", 90, 32), "options": {"num_warps": warps}}
        plain, seconds = timed(functools.partial(triton.compile, source, **options))
        print(f"{name}: {code(plain.metadata_group[plain.name + '.cubin'])}; {seconds:.2f} s")
        ordinary, pointers = Ordinary(source, plain.metadata, plain.metadata_group), pointers_of(source)
        lean, seconds = timed(
            functools.partial(build, ordinary, pointers, Flavour((0,) * len(pointers), False))
        )
        print(f"  lean: {code(lean.cubin)}; {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["run"]:
        time_launches()
    elif sys.argv[1:] == ["code"]:
        with tempfile.TemporaryDirectory() as temporary:
            compare_code(Path(temporary))
    else:
        sys.exit(__doc__)
