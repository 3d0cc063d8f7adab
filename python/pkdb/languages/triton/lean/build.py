"""Adds the tests to an ordinary kernel's PTX, and has ptxas assemble that into pkdb's cache."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import pickle
import re
import sys
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pkdb import compilers
from pkdb.common import cache
from pkdb.common.arrays import Array
from pkdb.common.files import real_path
from pkdb.languages.triton.arguments import Pointer
from pkdb.languages.triton.lean import assertions, bounds, marks, races, rings, stored_values
from pkdb.languages.triton.lean.accesses import Accesses, Kind, Site
from pkdb.languages.triton.lean.code import END, MOST_SITES, TABLE, Code
from pkdb.languages.triton.lean.flow import Dependences
from pkdb.languages.triton.lean.operations import Operations
from pkdb.languages.triton.lean.ptx import Module, Unsupported
from pkdb.languages.triton.probing.build import Ordinary
from pkdb.languages.triton.probing.kept_traces import own_code

_FACTS = "facts.pickle"


class Flavour(NamedTuple):
    """All that a lean variant depends on, besides the ordinary kernel."""

    gaps: tuple[int, ...]  # for each pointer, how many levels of gaps its array has
    is_deep: (
        bool  # It has the tests for `race` and `init`, whose calls cost registers even when they are off.
    )

    @classmethod
    def of(cls, arrays: Sequence[Array | None], kinds: Collection[str]) -> Flavour:
        return cls(
            tuple(len(each.gaps()) if each else 0 for each in arrays), "race" in kinds or "init" in kinds
        )


class Use(NamedTuple):
    """One way in which the kernel reaches an argument."""

    origin: int
    kind: Kind
    touch: Kind | None  # as `races.kind_of`
    width: int  # 0 for a tensor copy
    site: int
    reads: bool  # what the element held before
    acquires: bool


class Facts(NamedTuple):
    sites: list[Site]  # A site's line is its statement's first.
    places: list[tuple[str, int]]  # every statement that has code
    uses: list[Use]
    words: dict[Hashable, int]
    is_divided: bool  # a program's threads pass different barriers, being in partitions or in several blocks
    is_silent: bool  # it neither prints nor asserts
    runs_unseen: bool  # nor does it wait for anything
    knows_stored: bool  # a value that fails the test for NaNs has surely gone to an array
    has_raw_shared: bool  # it allocates shared memory without a value
    shared_gap: str  # why it may have races there, which are not looked for


class Built(NamedTuple):
    facts: Facts
    cubin: Path


def _statement_lines(file: str) -> dict[int, int]:
    """For each line, the first of the innermost statement that it is part of."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))  # the outer ones first
    except (SyntaxError, ValueError):
        return {}
    statements = (each for each in nodes if isinstance(each, ast.stmt))
    return {
        line: each.lineno for each in statements for line in range(each.lineno, (each.end_lineno or 0) + 1)
    }


def instrument(
    ordinary: Ordinary, ptx: str, pointers: Sequence[Pointer], flavour: Flavour
) -> tuple[str, Facts]:
    """The variant's PTX."""
    ttgir = ordinary.layouts()
    module, operations = Module(ptx), Operations(ttgir)
    accesses, flows = Accesses(module, pointers), Dependences(module.instructions)
    if any(each.kind != "load" and not each.is_attributed for each in accesses.all):
        raise Unsupported("it writes through a pointer that is no argument's")
    if flavour.is_deep and len(accesses.sites) > MOST_SITES:
        raise Unsupported(f"it has more than {MOST_SITES} accesses")
    is_specialised, is_gluon = "ttg.warp_specialize" in ttgir, ordinary.source.fn.is_gluon()
    is_silent, may_wait = "tt.print" not in ttgir and "tt.assert" not in ttgir, "scf.while" in ttgir
    is_asynchronous = is_gluon and (
        is_specialised or re.search(r"\.async_|isAsync = true|ttng\.tc_gen5", ttgir)
    )
    is_divided = is_specialised or ordinary.metadata.num_ctas > 1
    code = Code(has_clusters=ordinary.metadata.num_ctas > 1)
    may_end = rings.write_tests(code, module, accesses) | assertions.write_tests(code, module, accesses)
    bounds.write_tests(code, module, accesses, flavour.gaps, may_wait, may_end)
    knows_stored = stored_values.write_tests(code, module, accesses, operations, pointers, is_gluon)
    if flavour.is_deep:
        code.declare_note()
        marks.write_tests(code, accesses, pointers)
        races.write_tests(code, module, accesses, operations, flows, within=not is_divided)
    for each in module.instructions:
        if each.is_kernels and each.name in ("ret", "exit"):
            code.instead[each] = f"{each.guard and '@' + each.guard} bra {END};"
    ending, replacements = code.ending(), code.replacements()
    declarations = [f".visible .const .align 8 .b64 {TABLE}[{len(code.words)}];", *code.declarations]
    text = module.rewritten(replacements, "\n".join(declarations), "\n".join(code.prologue), ending)

    lines = functools.cache(_statement_lines)

    def place(file: str, line: int) -> tuple[str, int]:
        return file and real_path(file), lines(file).get(line, line)

    uses = {
        Use(
            origin,
            each.kind,
            races.kind_of(each),
            each.width,
            each.site,
            marks.reads(each),
            races.acquires(each, flows),
        ): None
        for each in accesses.all
        for origin in each.origins
    }
    return text, Facts(
        [Site(*place(each.file, each.line), each.kind) for each in accesses.sites],
        sorted(
            {
                place(*each)
                for each in {each.location[:2] for each in module.instructions if each.location.line}
            }
        ),
        list(uses),
        code.words,
        is_divided,
        is_silent,
        is_silent and not may_wait and not (is_gluon and "wait_barrier" in ttgir),
        knows_stored,
        is_gluon and bool(re.search(r"ttg\.local_alloc [^%\n]*: \(\)", ttgir)),
        "races of its asynchronous operations for shared memory are not looked for"
        if is_asynchronous
        else "",
    )


def _ptxas_for(compiler: Any, architecture: int, ptx: str) -> str:
    """Inductor builds with PyTorch's own, which may be newer, but tells Triton only where it compiles."""
    tritons, version = compiler.get_ptxas(architecture), re.search(r"\.version (\d+)\.(\d)", ptx)
    if version and int(version[1] + version[2]) > compiler.ptx_get_version(tritons.version):
        for folder in getattr(sys.modules.get("torch"), "__path__", ()):
            if (pytorchs := Path(folder, "bin/ptxas")).exists():
                return str(pytorchs)
    return str(tritons.path)


def ptxas_command(metadata: Any, ptx: str) -> list[str]:
    """As Triton's own, which cannot be had apart from the way in which Triton runs it."""
    from triton import knobs
    from triton.backends.nvidia import compiler

    target = re.search(r"\.target\s+(\w+)", ptx)
    constants = inspect.unwrap(compiler.CUDABackend.make_cubin).__code__.co_consts
    return [
        _ptxas_for(compiler, metadata.target.arch, ptx),
        "-lineinfo",
        f"--gpu-name={target and target[1]}",
        *(each for each in constants if isinstance(each, str) and each.startswith("--regAllocOptLevel")),
        *([] if metadata.enable_fp_fusion else ["--fmad=false"]),
        *(["--opt-level", "0"] if knobs.nvidia.disable_ptxas_opt else []),
        *(metadata.ptx_options or "").split(),
    ]


def build(ordinary: Ordinary, pointers: Sequence[Pointer], flavour: Flavour) -> Built:
    """Raises Unsupported."""
    if ordinary.metadata.target.backend != "cuda":
        raise Unsupported("it is not compiled to PTX")
    name, plain = ordinary.metadata.name[:150], ordinary.text(".ptx")
    command = ptxas_command(ordinary.metadata, plain)

    def make(folder: Path) -> None:
        text, facts = instrument(ordinary, rings.marked_ptx(ordinary, folder) or plain, pointers, flavour)
        (folder / f"{name}.ptx").write_text(text)
        (folder / _FACTS).write_bytes(pickle.dumps(facts))
        done = compilers.run(
            [*command, f"{name}.ptx", "-o", f"{name}.cubin"],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise Unsupported(f"ptxas refuses its tests ({done.stderr.strip().partition(chr(10))[0][:200]})")

    key = cache.key(ordinary.metadata.hash, plain, repr((command, flavour)), own_code())
    folder = cache.entry("triton-lean", key, make)
    return Built(pickle.loads((folder / _FACTS).read_bytes()), folder / f"{name}.cubin")
