"""Compiles a debug variant with the ordinary kernel's options, into pkdb's own cache."""

from __future__ import annotations

import functools
import json
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars
from triton.compiler.compiler import CompiledKernel, make_backend
from triton.runtime.cache import triton_key

from pkdb.common import cache
from pkdb.languages.triton.probing import compile_job, kept_traces
from pkdb.languages.triton.probing.fusion import Fusion
from pkdb.languages.triton.probing.generator import tracing
from pkdb.languages.triton.probing.outline import HIDDEN, Outline, probed_copy
from pkdb.languages.triton.probing.trace import Call, Recipe, Tables, Trace
from pkdb.languages.triton.wrappers import options_of


class Ordinary(NamedTuple):
    """What is needed of the ordinary CompiledKernel. To hold that itself would keep its module loaded."""

    source: Any
    metadata: Any
    files: dict[str, str]

    def layouts(self) -> str:
        return self.text(".ttgir")

    def text(self, suffix: str) -> str:
        """Of one of its stages, or nothing if Triton has kept none."""
        paths = [Path(path) for name, path in self.files.items() if name.endswith(suffix)]
        return paths[0].read_text(errors="replace") if paths and paths[0].exists() else ""


class Traced(NamedTuple):
    trace: Tables
    source: Any
    module: str
    backend: Any
    options: Any
    target: Any


def given_options(ordinary: Ordinary) -> dict[str, Any]:
    given = options_of(ordinary.metadata)
    if warps := re.search(r'"ttg.num-warps" = (\d+)', ordinary.layouts()):
        given["num_warps"] = int(warps[1])  # The metadata counts those of worker partitions too.
    return given | {"ir_override": None}


def _options(backend: Any, ordinary: Ordinary, trace: Trace) -> Any:
    given = given_options(ordinary)
    if given.get("num_ctas", 1) != 1:
        if ordinary.source.fn.is_gluon():
            raise RuntimeError("its programs span several blocks (num_ctas), which cannot stop together")
        trace.remarks["A program has one block in this launch, whatever num_ctas says."] = None
    return backend.parse_options(given | {"num_ctas": 1})


def trace_variant(
    ordinary: Ordinary, recipe: Recipe, files: Collection[str] = (), heaviest: int = sys.maxsize
) -> Traced:
    """Runs Triton's front end on the kernel's source, unless it has been run on these `files`."""
    source, target = ordinary.source, ordinary.metadata.target
    trace = Trace(recipe, Fusion(ordinary.text(".ptx")), heaviest)
    outline = Outline(source.fn)
    trace.calls.append({"caller": None, "partition": 0})
    probed = type(source)(
        probed_copy(source.fn, outline, Call(0, outline, 0, (), is_root=True)),
        {HIDDEN: "*i8", **source.signature},
        {(path[0] + 1, *path[1:]): value for path, value in source.constants.items()},
        {(0,): [["tt.divisibility", 16]]}
        | {(path[0] + 1, *path[1:]): each for path, each in source.attrs.items()},
    )
    backend = make_backend(target)
    options = _options(backend, ordinary, trace)

    def run_front_end() -> kept_traces.Result:
        context = compile_job.new_context(backend)
        with tracing(trace):
            functions = backend.get_codegen_implementation(options)
            module = probed.make_ir(target, options, functions, backend.get_module_map(), context)
        return trace.tables(), str(module)

    tables, text = kept_traces.kept(ordinary.metadata.hash, recipe, files, run_front_end)
    return Traced(tables, probed, text, backend, options, target)


def compile_variant(traced: Traced) -> Any:
    """A CompiledKernel."""
    trace, source, module, backend, options, target = traced
    environment = get_cache_invalidating_env_vars()
    key = cache.key(triton_key(), backend.hash(), options.hash(), str(sorted(environment.items())), module)
    metadata = {"hash": key, "target": target, **vars(options), **environment}
    metadata["triton_version"] = triton.__version__
    name, has_mbarriers = source.name[:150], '"kind": "mbarrier"' in json.dumps(trace.probes)
    job = compile_job.Job(name, module, source.language, source.ext, options, metadata, has_mbarriers)
    folder = cache.entry("triton-variants", key, functools.partial(compile_job.run, job))
    return CompiledKernel(source, {path.name: str(path) for path in folder.glob(f"{name}.*")}, key)
