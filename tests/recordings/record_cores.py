"""Records the small GPU core dumps that the tests open on machines with no GPU.

    python tests/recordings/record_cores.py OUTPUT_FOLDER [CASE]...

Needs a Hopper GPU, Triton and nvcc. Writes OUTPUT_FOLDER/recordings.tar, which holds CASE.core.xz for each
case, and CASE.ptx and CASE.cubin for the Triton ones. A core embeds every loaded cubin and the paths of
their sources, so the kernels are built from copies in a neutral folder and launched without PyTorch.
"""

import ctypes
import lzma
import os
import select
import shutil
import subprocess
import sys
import tarfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from kernel_programs import PROGRAMS, ROOT, compile_program

NEUTRAL = Path("/tmp/pkdb-recordings")
SKIPPED = "skip_nonrelocated_elf_images,skip_global_memory,skip_local_memory,skip_constbank_memory"
PATIENCE = 40  # seconds, for each of: starting, and writing the core


@dataclass(frozen=True)
class Case:
    arguments: tuple[bytes | int, ...] = ()  # a buffer's contents, or a 32-bit integer
    blocks: int = 1
    hangs: bool = True


def _gather_ids() -> bytes:
    return b"".join((1 << 40 if i == 3000 else i).to_bytes(8, "little") for i in range(4096))


CASES = {
    "stuck_barrier": Case(),
    "tma_too_many_bytes": Case((bytes(4096), bytes(4096))),
    "out_of_phase": Case((bytes(512), 8)),
    "bad_gather": Case((bytes(16384), bytes(16384), _gather_ids()), blocks=16, hangs=False),
    "misaligned": Case((bytes(4), bytes(64), 3), hangs=False),
    "device_assert": Case((bytes(4096), bytes(2800) + b"\0\0\x80\xbf" + bytes(1292)), blocks=8, hangs=False),
    "stuck_mbarrier": Case(),
    "stuck_block_barrier": Case(),
}


def launch(name: str) -> None:
    """The child's side: builds one Triton case and launches it through the driver API."""
    case, program = CASES[name], PROGRAMS[name]
    kernel = compile_program(program, Path(shutil.copy(ROOT / program.path, NEUTRAL)))
    (NEUTRAL / f"{name}.ptx").write_text(kernel.asm["ptx"])
    (NEUTRAL / f"{name}.cubin").write_bytes(kernel.asm["cubin"])
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if status := getattr(cuda, function)(*arguments):
            sys.exit(f"{function} failed with CUDA error {status}")

    def upload(contents: bytes) -> ctypes.c_uint64:
        address = ctypes.c_uint64()
        call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(len(contents)))
        call("cuMemcpyHtoD_v2", address, contents, ctypes.c_size_t(len(contents)))
        return address

    context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), kernel.asm["cubin"])
    call("cuModuleGetFunction", ctypes.byref(function), module, kernel.name.encode())
    values = [upload(a) if isinstance(a, bytes) else ctypes.c_int32(a) for a in case.arguments]
    values += [upload(bytes(4096)), upload(bytes(4096))]  # Triton's two scratch buffers
    parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    shape = (case.blocks, 1, 1, 32 * kernel.metadata.num_warps, 1, 1)
    call("cuLaunchKernel", function, *shape, kernel.metadata.shared, None, parameters, None)
    print("launched", flush=True)
    call("cuCtxSynchronize")


def command_for(name: str) -> list[str]:
    if name in PROGRAMS:
        return [sys.executable, str(Path(__file__).resolve()), "--launch", name]
    shutil.copy(ROOT / f"tests/programs/gpu/{name}.cu", NEUTRAL)
    build = ["nvcc", "-O3", "-lineinfo", "-arch=sm_90", f"{name}.cu", "-o", name]
    subprocess.run(build, cwd=NEUTRAL, check=True, timeout=120)
    return [str(NEUTRAL / name)]


def await_launch(child: subprocess.Popen[bytes]) -> None:
    assert child.stdout
    output = b""
    while b"launched" not in output:
        if not select.select([child.stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"no launch; it printed {output!r}")
        if not (more := os.read(child.stdout.fileno(), 4096)):
            raise RuntimeError(f"it ended before the launch; it printed {output!r}")
        output += more


def trigger(pipe: Path) -> None:
    deadline = time.monotonic() + 10
    while True:
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError:  # the driver has not made the pipe, or is not reading it, yet
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
    os.write(descriptor, b"1\n")
    os.close(descriptor)


def record(name: str) -> None:
    core, pipe = NEUTRAL / f"{name}.core", NEUTRAL / f"{name}.pipe"
    for stale in NEUTRAL.glob(f"{name}.*"):
        stale.unlink()
    environment = os.environ | {
        "CUDA_ENABLE_COREDUMP_ON_EXCEPTION": "1",
        "CUDA_ENABLE_USER_TRIGGERED_COREDUMP": "1",
        "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION": "0",
        "CUDA_COREDUMP_GENERATION_FLAGS": SKIPPED,
        "CUDA_COREDUMP_FILE": str(core),
        "CUDA_COREDUMP_PIPE": str(pipe),
        "TRITON_CACHE_DIR": str(NEUTRAL / "cache"),
    }
    child = subprocess.Popen(command_for(name), env=environment, cwd=NEUTRAL, stdout=subprocess.PIPE)
    try:
        if CASES[name].hangs:
            await_launch(child)
            time.sleep(1)  # every warp reaches its wait
            trigger(pipe)
        output = child.communicate(timeout=PATIENCE)[0]
        print(f"{name}: exit status {child.returncode}, output {output[-400:]!r}")
    except subprocess.TimeoutExpired:
        print(f"{name}: still running after {PATIENCE} s; keeping whatever core it wrote")
    finally:
        child.kill()
        child.wait()
    packed = lzma.compress(core.read_bytes())
    (NEUTRAL / f"{name}.core.xz").write_bytes(packed)
    print(f"{name}: {core.stat().st_size} bytes, {len(packed)} compressed")


def main(output: Path, names: list[str]) -> int:
    sys.stdout.reconfigure(line_buffering=True)
    NEUTRAL.mkdir(exist_ok=True)
    output.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names:
        try:
            record(name)
        except Exception:
            traceback.print_exc()
            print(f"{name}: FAILED, with {sorted(p.name for p in NEUTRAL.glob(name + '*'))}")
            failed.append(name)
        # Appended case by case, so that a run that is cut short keeps what it has.
        with tarfile.open(output / "recordings.tar", "a") as archive:
            for suffix in ("core.xz", "ptx", "cubin"):
                if (path := NEUTRAL / f"{name}.{suffix}").exists():
                    archive.add(path, path.name)
    print(f"failed: {', '.join(failed)}" if failed else "all recorded")
    return 1 if failed else 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--launch":
        launch(sys.argv[2])
    else:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:] or list(CASES)))
