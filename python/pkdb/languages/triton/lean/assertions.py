"""Makes a failed `device_assert` fail the bounds test, where it would end the process.

Inductor guards each index that it loads from memory with one, which comes before the access. The thread ends
there, and the repeat of the launch stops at the assertion.
"""

from __future__ import annotations

from pkdb.languages.triton.lean.accesses import Accesses
from pkdb.languages.triton.lean.code import ABORTED, END, Code
from pkdb.languages.triton.lean.ptx import Module


def write_tests(code: Code, module: Module, accesses: Accesses) -> bool:
    """Returns whether there are any."""
    calls = (each for each in module.instructions if each.name == "call" and each.is_kernels)
    failures = [each for each in calls if each.operands[0] == "__assertfail"]
    for each in failures:
        fails = (
            f"setp.ne.and.u32 %pkdb_p, %pkdb_r, 0, {each.guard};"
            if each.guard
            else "setp.ne.u32 %pkdb_p, %pkdb_r, 0;"
        )
        code.before[each].append(
            f"{code.read('%pkdb_r', 'tests_rings', bits=32)} {fails} {code.read('%pkdb_record', 'record')}"
            f"@%pkdb_p st.relaxed.gpu.global.u32 [%pkdb_record+{ABORTED}], 1;"
            f"@%pkdb_p mov.b32 %pkdb_site, {accesses.site_of(each.location, 'load')}; @%pkdb_p bra {END};"
        )
    return bool(failures)
