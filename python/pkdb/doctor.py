"""`pkdb doctor`: which back ends work on this machine, and how to mend those that don't.

Tools are looked for as the rest of pkdb looks for them. A back end is said to work only after a real run: a
tiny kernel is compiled, stopped at a breakpoint and asked for a value.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pkdb import __version__
from pkdb.common import cache, cuda
from pkdb.common.gpu import GpuError, NoDriver
from pkdb.languages import versions

_KOKKOS_TRIAL = """\
import pykokkos as pk

@pk.workunit
def trial(i: int, acc: pk.Acc[float]):
    square: int = i * i
    acc += square

space = pk.ExecutionSpace.{space}
pk.set_default_space(space)
pk.parallel_reduce(pk.RangePolicy(space, 0, 16), trial)
"""
_TRITON_TRIAL = """\
import torch, triton, triton.language as tl

@triton.jit
def trial(out):
    i = tl.program_id(0); square = i * i
    tl.store(out + i, square)

trial[(16,)](torch.zeros(16, dtype=torch.int32, device="cuda"))
"""
_CUTE_TRIAL = """\
import cutlass.cute as cute

@cute.kernel
def trial():
    i, _, _ = cute.arch.thread_idx(); square = i * i
    cute.arch.sync_threads()

@cute.jit
def launch():
    trial().launch(grid=(1, 1, 1), block=(32, 1, 1))

launch()
"""
_TRIAL_COMMANDS = ("break 6 if i == 7", "run", "print square", "quit")
_TRIAL_ANSWER = "square = 49"


@dataclass(frozen=True)
class Finding:
    subject: str
    good: bool
    detail: str
    remedy: str = ""


def main(arguments: list[str]) -> int:
    """The status is 0 if kernels can be debugged on the CPU, and 1 if not."""
    if arguments:
        asked = arguments[0] in ("-h", "--help")
        print("usage: pkdb doctor\nSays which back ends work here.", file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    print(f"pkdb {__version__}, Python {platform.python_version()} at {sys.executable}")
    try:
        with tempfile.TemporaryDirectory(prefix="pkdb-doctor-") as name:
            folder = Path(name)
            _show("General", _general())
            works = _show("OpenMP", _openmp(folder))
            _show("CUDA", _cuda(folder))
            _show("Triton", _triton(folder))
            _show("CuTe DSL", _cute(folder))
            _show("Hangs, faults, attach, core and send", _native_debuggers())
            _show("HIP (compiled, not run on hardware)", _hip())
    except KeyboardInterrupt:
        return 130
    return 0 if works else 1


def _show(title: str, findings: Iterator[Finding]) -> bool:
    print(f"\n{title}", flush=True)
    good = True
    for finding in findings:
        print(f"  {'ok' if finding.good else 'NO':<4}{finding.subject}: {finding.detail}", flush=True)
        if finding.remedy and not finding.good:
            print(f"      To mend it: {finding.remedy}", flush=True)
        good &= finding.good
    return good


def _general() -> Iterator[Finding]:
    if importlib.util.find_spec("pykokkos") is None:
        yield Finding("PyKokkos", True, "none is installed, so pkdb's embedded runtime stands in")
    else:
        yield Finding("PyKokkos", True, f"the installed one, {_version('pykokkos')}")
    folder = cache.root()
    kept = not folder.name.startswith("pkdb-cache-")
    detail = str(folder) if kept else "cannot be written, so every run compiles afresh"
    yield Finding("cache", kept, detail, "set PKDB_CACHE_DIR to a writable folder")


def _native_debuggers() -> Iterator[Finding]:
    debugger, for_cuda = _tool("gdb", "GDB", "apt-get install gdb"), _cuda_gdb()
    yield (
        debugger
        if debugger.good or os.environ.get("GDB") or not for_cuda.good
        else Finding("gdb", True, "cuda-gdb serves")
    )
    yield for_cuda
    yield _ptrace()


def _ptrace() -> Finding:
    try:
        scope = int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
    except (OSError, ValueError):
        return Finding("ptrace", True, "Yama is not restricting it")
    detail = f"Yama's ptrace_scope is {scope}"
    if scope == 1:
        detail += "; `pkdb attach` needs the program to call pkdb.allow_attach()"
    good = scope <= 1 or (scope == 2 and os.geteuid() == 0)
    return Finding("ptrace", good, detail, "ask an administrator to set kernel.yama.ptrace_scope to 1")


def _openmp(folder: Path) -> Iterator[Finding]:
    yield from _then_trial([_compiler(folder)], folder, _KOKKOS_TRIAL.format(space="OpenMP"))


def _cuda(folder: Path) -> Iterator[Finding]:
    needs = [_nvcc(), _nvidia_device()]
    yield from _then_trial(needs, folder, _KOKKOS_TRIAL.format(space="Cuda"))


def _triton(folder: Path) -> Iterator[Finding]:
    found = importlib.util.find_spec("torch") is not None
    torch = Finding("torch", found, _version("torch") if found else "not installed", "pip install torch")
    needs = [_language("triton", "triton"), torch, _nvidia_device()]
    yield from _then_trial(needs, folder, _TRITON_TRIAL)


def _cute(folder: Path) -> Iterator[Finding]:
    needs = [_language("cutlass", "nvidia-cutlass-dsl"), _nvcc(), _nvidia_device()]
    yield from _then_trial(needs, folder, _CUTE_TRIAL)


def _language(package: str, distribution: str) -> Finding:
    remedy = f"pip install '{versions.requirement(distribution)}'"
    if importlib.util.find_spec(package) is None:
        return Finding(distribution, False, "not installed", remedy)
    version = _version(distribution)
    need = versions.too_old(distribution, version.removeprefix("version "))
    return Finding(distribution, not need, need or version, remedy)


def _hip() -> Iterator[Finding]:
    rocm = os.environ.get("ROCM_PATH") or "/opt/rocm"
    yield _tool("hipcc", None, "install ROCm, and put it on PATH or in ROCM_PATH", rocm)
    yield _tool("rocgdb", "HIP_GDB", "install ROCm's rocm-gdb package", rocm)
    present = os.access("/dev/kfd", os.R_OK | os.W_OK)
    detail = "/dev/kfd can be opened" if present else "no AMD GPU can be opened"
    yield Finding(
        "device", present, detail, "use a machine with an AMD GPU, as a member of the group `render`"
    )


def _then_trial(needs: list[Finding], folder: Path, program: str) -> Iterator[Finding]:
    yield from needs
    if lacking := [need.subject for need in needs if not need.good]:
        yield Finding("debugging", False, f"not tried, for want of: {', '.join(lacking)}")
        return
    script = folder / "trial.py"
    script.write_text(program)
    # HOME hides the user's rc files, which could do anything; the cache stays the real one.
    environment = {**os.environ, "HOME": str(folder), "PKDB_CACHE_DIR": str(cache.root())}
    environment.setdefault("PYTHONUSERBASE", os.path.expanduser("~/.local"))
    commands = [word for command in _TRIAL_COMMANDS for word in ("-c", command)]
    _, output = _run(
        [sys.executable, "-m", "pkdb", "--batch", *commands, str(script)], "", folder, environment
    )
    if _TRIAL_ANSWER in output:
        yield Finding("debugging", True, "stopped in a kernel and read a variable")
    else:
        yield Finding("debugging", False, "a trial run failed:\n" + _indented(output))


def _compiler(folder: Path) -> Finding:
    usual = [name for name in ("g++", "c++", "clang++") if shutil.which(name)] or ["g++"]
    program, *flags = shlex.split(os.environ.get("CXX", "")) or usual[:1]
    found = _tool(program, None, "apt-get install g++, or name a C++ compiler in CXX")
    if not found.good:
        return Finding("compiler", False, f"{program}: {found.detail}", found.remedy)
    source = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }\n"
    status, output = _run([program, *flags, "-fopenmp", "-x", "c++", "-", "-o", "openmp"], source, folder)
    if status != 0:
        detail = f"{program} cannot build with OpenMP:\n{_indented(output)}"
        return Finding("compiler", False, detail, "set CXX to g++, or for clang apt-get install libomp-dev")
    return Finding("compiler", True, f"{found.detail}, with OpenMP")


def _cuda_home() -> str:
    return os.environ.get("CUDA_HOME") or "/usr/local/cuda"


def _nvcc() -> Finding:
    return _tool("nvcc", None, "install the CUDA toolkit, and put it on PATH or in CUDA_HOME", _cuda_home())


def _cuda_gdb() -> Finding:
    return _tool("cuda-gdb", "CUDA_GDB", "install it with the CUDA toolkit or from conda-forge", _cuda_home())


def _tool(name: str, variable: str | None, install: str, toolkit: str | None = None) -> Finding:
    """The program that `variable` names, else `name` on PATH or in the toolkit, if it starts."""
    remedy = f"{install}, or set {variable} to its path" if variable else install
    if variable and (named := os.environ.get(variable)):
        path = shutil.which(named)
        if path is None:
            detail = f"{variable} is set to '{named}', which is not a program"
            return Finding(name, False, detail, f"point {variable} at {name}, or unset it")
    else:
        path = shutil.which(name) or (toolkit and shutil.which(f"{toolkit}/bin/{name}")) or None
        if path is None:
            return Finding(name, False, "not found", remedy)
    status, output = _run([path, "--version"])
    if status != 0:
        return Finding(name, False, f"{path} does not start:\n{_indented(output)}", remedy)
    lines = output.splitlines()
    version = next((line for line in lines if "release" in line or "HIP version" in line), "".join(lines[:1]))
    return Finding(name, True, f"{path} ({version.strip()})")


def _nvidia_device() -> Finding:
    remedy = "use a machine with an NVIDIA GPU and its driver; `pkdb core` and `pkdb lines` need neither"
    try:
        return Finding("device", True, cuda.load().name())
    except GpuError as error:
        why = str(error) if isinstance(error, NoDriver) else "the NVIDIA driver sees no GPU"
        return Finding("device", False, why, remedy)


def _version(distribution: str) -> str:
    try:
        return f"version {importlib.metadata.version(distribution)}"
    except importlib.metadata.PackageNotFoundError:
        return "version unknown"


def _run(
    command: list[str], text: str = "", folder: Path | None = None, environment: dict[str, str] | None = None
) -> tuple[int, str]:
    try:
        done = subprocess.run(
            command,
            input=text.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            timeout=300,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return 1, str(error)
    return done.returncode, done.stdout.decode(errors="replace")


def _indented(output: str) -> str:
    return "\n".join(f"        {line}" for line in output.strip().splitlines()[-15:])
