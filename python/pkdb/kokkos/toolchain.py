"""Compiles a kernel's C++ to a shared library in pkdb's cache.

An ordinary build is fully optimised and carries line tables and inlining records only: that is what turns the
native stack of a fault or of Ctrl-C into Python lines. Multiplies and adds are not fused, since which ones a
compiler fuses depends on the code round them, and a debug variant must compute the ordinary kernel's bits.
"""

import contextlib
import functools
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pkdb import compilers
from pkdb.common import builds, cache, ptxas
from pkdb.compilers import INCLUDE
from pkdb.kokkos.errors import KernelError, only_in_stock
from pkdb.kokkos.gpu import open_gpu
from pkdb.kokkos.spaces import GPU_NAMES, ExecutionSpace

_LIBRARY = "kernel.so"


# Surrounds each run of a compiler. The debugger sets it, to show progress.
while_compiling: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


def build(source: str, space: ExecutionSpace, optimisation: int = 3, flags: Sequence[str] = ()) -> Path:
    if space in (ExecutionSpace.Debug, ExecutionSpace.Threads):
        raise KernelError(only_in_stock(f"the {space.name} execution space"))
    gpu = GPU_NAMES.get(space)
    if gpu == "cuda":
        source = ptxas.source(source)
    if gpu is None:
        options = _host_command(space is ExecutionSpace.OpenMP)
    else:
        options = _cuda_command(flags) if gpu == "cuda" else _hip_command()
    command = [*options, "-std=c++17", "-shared", "-w", f"-O{optimisation}", *flags]
    headers = cache.headers_key(INCLUDE / "compiler" / "runtime", INCLUDE / "probe")
    name = cache.key(source, headers, cache.program_version(command[0]), _processor(), *command)

    def compile_in(folder: Path) -> None:
        file = "kernel.cu" if gpu == "cuda" else "kernel.cpp"
        (folder / file).write_text(source, encoding="utf-8")
        with builds.shown(while_compiling()):
            done = compilers.run(
                [*command, f"-I{INCLUDE}", file, "-o", _LIBRARY],
                cwd=folder,
                env=os.environ | {"TMPDIR": "."},  # which has room, and is removed whatever happens
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
        if done.returncode != 0 or not (folder / _LIBRARY).exists():
            raise _failure(command, done.stdout.decode(errors="replace"), source)

    try:
        return cache.entry("kernels", name, compile_in) / _LIBRARY
    except OSError as error:
        raise KernelError(f"cannot build this kernel in {cache.root()}: {error}") from None


def has_gxx() -> bool:
    """Whether kernels for the CPU are built by g++, which has options that others refuse."""
    return "-fno-gnu-unique" in _host_command(False)


def _host_command(openmp: bool) -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    program = compilers.find(chosen[:1] or ["g++", "c++", "clang++"])
    if program is None and chosen:
        raise KernelError(
            f"CXX names the C++ compiler {chosen[0]}, which is not installed; correct or unset it"
        )
    if program is None:
        raise KernelError(
            "kernels need a C++ compiler, and none is on PATH; install one (on Debian or Ubuntu: "
            "apt-get install g++), or name it in CXX"
        )
    command = [program, *chosen[1:], "-fPIC", "-g1", "-Wl,-Bsymbolic", "-fno-exceptions", "-fno-rtti"]
    command += ["-ffp-contract=off", "-fno-math-errno", "-fno-optimize-sibling-calls"]
    if "clang" not in cache.program_version(program):
        command.append("-fno-gnu-unique")  # or all loaded kernels would share their inline variables
    if platform.machine() == "x86_64":
        command.append("-march=native")
    return [*command, "-fopenmp"] if openmp else command


def _cuda_command(flags: Sequence[str]) -> list[str]:
    architecture = os.environ.get("PKDB_CUDA_ARCH") or open_gpu("cuda").architecture()
    lines = [] if "-G" in flags else ["-lineinfo"]
    return [
        compilers.find_nvcc(KernelError),
        f"-arch={architecture}",
        *lines,
        "-fmad=false",
        "-Xcompiler=-fPIC,-fno-gnu-unique",
        "-Xlinker=-Bsymbolic",
    ]


def _hip_command() -> list[str]:
    architecture = os.environ.get("PKDB_HIP_ARCH") or open_gpu("hip").architecture()
    program = compilers.find(["hipcc", os.environ.get("ROCM_PATH", "/opt/rocm") + "/bin/hipcc"])
    if program is None:
        raise KernelError("HIP kernels need hipcc; install ROCm, and put it on PATH or in ROCM_PATH")
    target = [f"--offload-arch={architecture}", "-ffp-contract=off"]
    return [program, *target, "-fPIC", "-gline-tables-only", "-Wl,-Bsymbolic"]


@functools.cache
def _processor() -> str:
    """Machines of different kinds can share a home folder, and so a cache."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as info:
        return next((line for line in info if line.startswith("flags")), platform.machine())
    return platform.machine()


def _failure(command: Sequence[str], output: str, source: str) -> KernelError:
    """The kernel has passed the translator's checks, so the user's code is not to blame."""
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="pkdb-build-", suffix=".log", delete=False
    ) as log:
        log.write(f"{shlex.join(command)}\n\n{output}\n{source}")
    return KernelError(
        f"{Path(command[0]).name} could not build this kernel. Either the compiler is not set up for it "
        f"(run `pkdb doctor`), or this is a bug in pkdb; its output is in {log.name}"
    )
