"""Stock PyKokkos' builds, kept in pkdb's cache under a key made of everything that decides the result.

PyKokkos takes a kernel for compiled if its folder exists, whatever has been edited since and even if the
build failed. Under pkdb that folder never exists. So each run translates the kernel, which is quick, and
the C++ says whether it has been compiled before. PyKokkos' own script or CMake file still does the compiling,
with a few flags added to the copy that it works on.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pkdb import compilers
from pkdb.common import builds, cache, patching, ptxas
from pkdb.languages.pykokkos.checking import GXX_FLAGS_IF_LONG, LONG_PRELUDE
from pkdb.languages.pykokkos.stock import errors, fusion, job
from pkdb.languages.pykokkos.stock.hooks import Stock

if TYPE_CHECKING:
    from pkdb.agent.session import Session

_INCLUDE = compilers.INCLUDE.resolve()
_COMPILE_ONLY = re.compile(r'(?<=\s)(?=-c "\$\{SRC\}")')
_FIRST_GXX = re.compile(r"^[ \t]*(?=g\+\+ \\$)", re.MULTILINE)
_LAUNCHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("precompiled.py")))
# What CMake takes from the environment.
_CMAKE_SETTINGS = ("CXX", "CXXFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE")


def flags(compiler: str, debug: bool, checked: bool = False) -> list[str]:
    """What pkdb adds. Probes hand over the variables themselves, so line tables are enough."""
    if compiler == "nvcc":
        # No -G: it changes results, and probes do not need it. With 64 registers a thread any block size that
        # the ordinary kernel can be launched with still fits.
        return ["-g1", "-lineinfo", *["-maxrregcount=64"] * debug]
    if compiler == "hipcc":
        return ["-gline-tables-only"]
    if checked:  # An index that overflows must have the value that the user's variables show.
        return ["-g1", "-O2", "-fwrapv"]
    # Plain -O1 would not fuse a multiplication and an addition where the ordinary kernel does.
    return ["-g1", *["-O1", "-fexpensive-optimizations"] * debug]


def add_to_script(script: str, added: list[str], for_gxx: Sequence[str] = ()) -> str:
    """compile.sh with more flags, and with g++ going through precompiled.py."""
    script = _COMPILE_ONLY.sub(lambda _: shlex.join([*added, *for_gxx]) + " ", script)
    return _FIRST_GXX.sub(lambda match: f"{match[0]}{shlex.join(_LAUNCHER)} ", script, count=1)


def add_to_cmake(text: str, added: list[str], for_gxx: Sequence[str] = ()) -> str:
    """The same for CMakeLists.txt."""

    def verbatim(*words: str) -> str:
        return " ".join(f"[=====[{each}]=====]" for each in words)

    return f"""# PyKokkos names the program's Python only in a variable that pybind11 does not read.
set(PYTHON_EXECUTABLE {verbatim(sys.executable)} CACHE FILEPATH "")
set(Python_EXECUTABLE {verbatim(sys.executable)} CACHE FILEPATH "")
{text}
target_compile_options(${{MODULE_NAME}} PRIVATE {verbatim(*added)})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  set_property(TARGET ${{MODULE_NAME}} PROPERTY CXX_COMPILER_LAUNCHER {verbatim(*_LAUNCHER)})
  target_compile_options(${{MODULE_NAME}} PRIVATE {verbatim(*for_gxx)})
endif()
"""


@functools.cache
def may_fuse(stock: Stock, space: Any, compiler: str) -> bool:
    """Whether g++ may be building for a processor with fused multiply-adds. compile.sh asks for this one."""
    if compiler != "g++" or stock.build_step != "invoke_cmake" or "CMAKE_TOOLCHAIN_FILE" in os.environ:
        return compiler == "g++"
    libraries = Path(stock.cpp_setup("", []).get_kokkos_paths(space, compiler)[0])
    asked = "".join(each.read_text() for each in libraries.glob("cmake/Kokkos/KokkosTargets.cmake"))
    command = "${CXX:-c++} $CXXFLAGS -dM -E -x c++ /dev/null"
    macros = compilers.run(command, shell=True, capture_output=True).stdout
    return b"__FP_FAST_FMA" in macros or bool(re.search(r"-m(arch|cpu|fma|avx)", asked))


class Builder:
    def __init__(self, stock: Stock, session: Session) -> None:
        self._stock = stock
        self._session = session
        self._flags: dict[Path, tuple[list[str], list[str]]] = {}  # of the builds in progress, by folder

    def install(self) -> None:
        stock = self._stock
        errors.install()
        patching.replace(stock.module_setup, "get_main_dir", staticmethod(_main_dir))
        patching.replace(stock.cpp_setup, "initialize_directory", _make_folder)
        guarded = SimpleNamespace(**{**vars(subprocess), "run": compilers.run})
        patching.add(sys.modules[stock.cpp_setup.__module__], "subprocess", guarded)
        patching.around(stock.cpp_setup, "compile")(self._compile)
        patching.around(stock.cpp_setup, stock.build_step)(self._invoke)

    def _compile(
        self, original: Any, setup: Any, output_dir: Path, functor: list[str], functor_filename: str,
        functor_cast: list[str], functor_cast_filename: str, bindings: list[str], bindings_filename: str,
        space: Any, enable_uvm: bool, compiler: str, *more: Any, **options: Any,
    ) -> None:  # fmt: skip
        if compiler == "nvcc":
            functor, bindings = list(map(ptxas.source, functor)), list(map(ptxas.source, bindings))
        headers = (functor, functor_filename, functor_cast, functor_cast_filename)
        rest = (bindings_filename, space, enable_uvm, compiler, *more)
        current = job.current.get()
        if current is None:
            original(setup, output_dir, *headers, bindings, *rest, **options)
            return
        current.line = 0
        added = flags(compiler, current.debug, current.checked)
        key = cache.key(
            "\n".join([*functor, *functor_cast, *bindings]).replace(current.module_name, ""),
            repr((rest, options, added)),
            *self._toolchain(setup, space, compiler),
        )
        # The module's name is compiled into it. PyKokkos' own depends on the script that was run.
        bindings = [each.replace(current.module_name, f"pkdb_{key}") for each in bindings]

        def build(folder: Path) -> None:
            inner = folder / "module"  # PyKokkos puts the headers into its parent
            dumps = fusion.dump_flags(inner) if current.marks else []
            if_long = GXX_FLAGS_IF_LONG * (current.prelude == LONG_PRELUDE and compiler == "g++")
            self._flags[inner] = [*added, f"-I{_INCLUDE}"], [*dumps, *if_long]
            variant = "a checked variant of " if current.checked else "a debug variant of " * current.debug
            what = f"{variant}{current.name} for {space.value}"
            try:
                with builds.shown(self._session.progress(f"Compiling {what} with PyKokkos")):
                    original(setup, inner, *headers, bindings, *rest, **options)
            finally:
                del self._flags[inner]
            fusion.keep_record(inner, current.file)
            shutil.rmtree(inner / "build", ignore_errors=True)
            for each in inner.glob("*.o"):
                each.unlink()

        current.folder = str(cache.entry("stock", key, build) / "module")
        current.module_name = f"pkdb_{key}"
        if not current.debug:
            _leave_header(output_dir.parent / functor_filename, functor)
            _leave_header(output_dir.parent / functor_cast_filename, functor_cast)

    def _invoke(self, original: Any, setup: Any, output_dir: Path, /, *args: Any, **kwargs: Any) -> Any:
        for name, add in (("compile.sh", add_to_script), ("CMakeLists.txt", add_to_cmake)):
            if output_dir in self._flags and (path := output_dir / name).exists():
                text = add(path.read_text(), *self._flags[output_dir])
                path.chmod(0o755)  # it has the mode of the original, which may be read-only
                path.write_text(text, errors="surrogateescape")
        return original(setup, output_dir, *args, **kwargs)

    def _toolchain(self, setup: Any, space: Any, compiler: str) -> list[str]:
        libraries = Path(setup.get_kokkos_paths(space, compiler)[0])
        return [
            _installation(libraries, compiler),
            setup.get_cuda_compute_capability(compiler),
            _cmake_settings() if self._stock.build_step == "invoke_cmake" else "",
            repr((self._stock.default_precision(), getattr(setup, "gpu_module_files", None))),
        ]


@functools.cache
def _installation(libraries: Path, compiler: str) -> str:
    recipes = Path(sys.modules["pykokkos.core.cpp_setup"].__file__ or "").parent
    files = [*recipes.glob("compile.sh"), *recipes.glob("CMakeLists.txt"), *libraries.glob("libkokkos*")]
    stamps = [
        (str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in sorted(files) if each.exists()
    ]
    with open("/proc/cpuinfo") as lines:  # the script compiles for this processor
        processor = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    versions = [cache.program_version(each) for each in sorted({"g++", compiler}) if shutil.which(each)]
    # A module takes views only from bindings whose pybind11 is like its own.
    binder = getattr(importlib.util.find_spec("pybind11"), "origin", None)
    abi = sysconfig.get_config_var("EXT_SUFFIX"), binder and os.stat(binder).st_mtime_ns
    return cache.key(repr((stamps, processor, versions, abi)), cache.headers_key(_INCLUDE / "probe"))


def _cmake_settings() -> str:
    chosen = shutil.which(os.environ.get("CXX") or "c++")
    return repr(
        ([os.environ.get(name) for name in _CMAKE_SETTINGS], chosen and cache.program_version(chosen))
    )


@functools.cache
def _main_dir(main: Path) -> Path:
    """Takes the place of pk_cpp/MAIN. It gets only headers, and what pk.compile_into_module builds."""
    return cache.open_folder("stock-programs", cache.key(str(Path(main).absolute())))


def _make_folder(setup: Any, name: Path) -> None:
    """PyKokkos of 2026 would take a neighbour for the kernel's last build, and move it here to build over."""
    name.mkdir(parents=True, exist_ok=True)


def _leave_header(path: Path, lines: list[str]) -> None:
    """C++ that a program gives to pk.compile_into_module may include a functor from its usual place."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            file.write("\n".join(lines))
        os.replace(file.name, path)
