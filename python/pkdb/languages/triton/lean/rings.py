"""The bounds test of an index into a Gluon ring of buffers, of which the ordinary PTX has no trace.

So for such a kernel Triton's last stages are run again, on its TTGIR with a made-up instruction at each
index. A thread that fails the test ends at once, since it might otherwise wait for ever on the wrong
mbarrier.
"""

from __future__ import annotations

import re
from pathlib import Path

from triton.compiler.compiler import make_backend

from pkdb.languages.triton.lean.accesses import Accesses
from pkdb.languages.triton.lean.code import ABORTED, END, Code
from pkdb.languages.triton.lean.ptx import Module
from pkdb.languages.triton.probing import compile_job
from pkdb.languages.triton.probing.build import Ordinary, given_options

_INDEX = re.compile(
    r"^.*= ttg\.memdesc_index [^\[]*\[(%[^\]]+)\].* : !ttg\.memdesc<(\d+)x.*(loc\(#loc\d*\))$",
    re.MULTILINE,
)
_CONSTANT = re.compile(r"%c(\d+)_i32(_\d+)?")
_INSTRUCTION = "pkdb_index"


def marked_ptx(ordinary: Ordinary, folder: Path) -> str | None:
    """None if the kernel has no such index."""

    def mark(found: re.Match[str]) -> str:
        index, count, location = found.groups()
        if (constant := _CONSTANT.fullmatch(index)) and int(constant[1]) < int(count):
            return found[0]
        traits = 'constraints = "=r,r", packed_element = 1 : i32, pure = false'
        test = (
            f'tt.elementwise_inline_asm "{_INSTRUCTION} $0, $1, {count};" {{{traits}}} {index} : i32 -> i32'
        )
        return f"%pkdb{found.start()} = {test} {location}\n{found[0]}"

    ttgir = ordinary.layouts()
    if not ordinary.source.fn.is_gluon() or (marked := _INDEX.sub(mark, ttgir)) == ttgir:
        return None
    target = ordinary.metadata.target
    options = make_backend(target).parse_options(given_options(ordinary))
    metadata = {"target": target, **vars(options)}
    compile_job.run(
        compile_job.Job("marked", marked, ordinary.source.language, "llir", options, metadata, False, "ptx"),
        folder,
    )
    text = (folder / "marked.ptx").read_text()
    for each in folder.glob("marked.*"):
        each.unlink()
    return text


def write_tests(code: Code, module: Module, accesses: Accesses) -> bool:
    """Returns whether there are any."""
    tests = [each for each in module.instructions if each.name == _INSTRUCTION]
    for each in tests:
        _, index, count = each.operands
        code.instead[each] = (
            f"{code.read('%pkdb_r', 'tests_rings', bits=32)} setp.ne.u32 %pkdb_p, %pkdb_r, 0;"
            f"setp.ge.and.u32 %pkdb_p, {index}, {count}, %pkdb_p; {code.read('%pkdb_record', 'record')}"
            f"@%pkdb_p st.relaxed.gpu.global.u32 [%pkdb_record+{ABORTED}], 1;"
            f"@%pkdb_p mov.b32 %pkdb_site, {accesses.site_of(each.location, 'load')}; @%pkdb_p bra {END};"
        )
    return bool(tests)
