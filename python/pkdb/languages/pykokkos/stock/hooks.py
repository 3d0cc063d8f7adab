"""The parts of stock PyKokkos that pkdb relies on. All are looked up before any is changed."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from pkdb.languages.pykokkos.stock.debug_spaces import ordinary_name


class MissingHook(Exception):
    """Its text names what this version of PyKokkos lacks."""


def find(module: str, *path: str) -> Any:
    found: Any = sys.modules.get(f"pykokkos.{module}")
    for name in path:
        found = getattr(found, name, None)
    if found is None:
        raise MissingHook(".".join(("pykokkos", module, *path)))
    return found


def _class(module: str, name: str, **methods: str) -> Any:
    """A class whose methods' parameters start as given."""
    for method, wanted in methods.items():
        parameters = list(inspect.signature(find(module, name, method)).parameters)
        if parameters[: len(wanted.split())] != wanted.split():
            raise MissingHook(f"{name}.{method}({', '.join(wanted.split())}, ...)")
    return find(module, name)


class Stock:
    def __init__(self) -> None:
        self.runtime = _class(
            "core.runtime",
            "Runtime",
            execute_workunit="self name policy workunit operation parser",
            execute="self entity module_setup members space",
            import_module="self module_name module_path",
        )
        self.compiler = _class(
            "core.compiler",
            "Compiler",
            compile_object="self module_setup space",
            get_parser="self path",
            get_compiler="self",
        )
        self.parser = _class("core.parsers.parser", "Parser", __init__="self")
        self.translator = _class(
            "core.translators.static", "StaticTranslator", translate="self entity classtypes"
        )
        self.visitor = _class("core.visitors.pykokkos_visitor", "PyKokkosVisitor", visit="self node")
        self.module_setup = _class("core.module_setup", "ModuleSetup", get_main_dir="main")
        self.cpp_setup = _class(
            "core.cpp_setup",
            "CppSetup",
            compile="self output_dir functor functor_filename functor_cast functor_cast_filename "
            "bindings bindings_filename space enable_uvm compiler",
            initialize_directory="self name",
            get_kokkos_paths="self space compiler",
            get_cuda_compute_capability="self compiler",
        )
        # Versions of 2026 build with CMake in place of compile.sh.
        self.build_step = "invoke_cmake" if hasattr(self.cpp_setup, "invoke_cmake") else "invoke_script"
        _class("core.cpp_setup", "CppSetup", **{self.build_step: "self output_dir"})
        # Some versions have no @pk.workload.
        self.has_workloads = hasattr(self.runtime, "run_workload")
        # Keywords of a launch that are not the kernel's arguments.
        self.launch_options = ("reducer",) if "pykokkos.interface.reducers" in sys.modules else ()
        self.compound_statement = find("core.cppast", "CompoundStmt")
        self.serializer = find("core.cppast", "Serializer")
        self.view_type = find("interface.views", "ViewType")
        self.default_precision = find("kokkos_manager", "get_default_precision")
        self._default_space = find("kokkos_manager", "get_default_space")
        self._device_id = find("kokkos_manager", "get_device_id")

    def space_name(self, space: Any) -> str:
        return ordinary_name(self._default_space() if space.name == "Default" else space)

    def library_name(self, module_setup: Any, space: Any) -> str:
        """The file that a launch loads. With several GPUs each has a copy of its own."""
        copies = (
            getattr(module_setup, "gpu_module_files", None)
            if self.space_name(space) in ("Cuda", "HIP")
            else None
        )
        return str(copies[self._device_id()] if copies else module_setup.module_file)
