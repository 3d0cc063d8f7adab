"""The bounds test of a lean variant. An access that fails it is left out, and the kernel runs on.

What the kernel computes after that is wrong, and the launch will be repeated. The repeat overwrites any wrong
value, but not a store to a wrong place, and it never comes if the kernel waits for ever. So a load whose
value may steer the kernel raises a flag when it is left out. A store that may be steered looks at that flag,
unless its array has a snapshot, and so does a loop that may be a wait.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from pkdb.common.arrays import Array
from pkdb.languages.triton.arguments import hull
from pkdb.languages.triton.lean.accesses import Access, Accesses
from pkdb.languages.triton.lean.code import ABORTED, END, OUTSIDE, Code
from pkdb.languages.triton.lean.flow import Dependences
from pkdb.languages.triton.lean.ptx import Instruction, Module, names_in

_NO_LIMIT = 2**64 - 1


def activity(access: Access) -> str:
    """Sets %pkdb_on where the kernel would make the access. A copy that is masked has a size of 0."""
    guard, size = access.instruction.guard, _source_size(access)
    if size:
        masked = f"mov.b32 %pkdb_size, {size}; setp.ne"
        return (
            f"{masked}.and.u32 %pkdb_on, %pkdb_size, 0, {guard};"
            if guard
            else f"{masked}.u32 %pkdb_on, %pkdb_size, 0;"
        )
    if guard.startswith("!"):
        return f"not.pred %pkdb_on, {guard[1:]};"
    return f"mov.pred %pkdb_on, {guard or -1};"


def _source_size(access: Access) -> str:
    instruction = access.instruction
    if not access.is_copy or not access.base:
        return ""
    return instruction.operands[2 + _has_source_size(instruction)]


def _has_source_size(copy: Instruction) -> bool:
    return len(copy.operands) > 3 + ("L2::cache_hint" in copy.parts)


def _outside(code: Code, access: Access, gaps: Sequence[int]) -> str:
    """Sets %pkdb_out. A remainder is found by a multiplication, whose quotient may be one too small."""
    origins, width = tuple(sorted(access.origins)), access.width
    text = code.read("%pkdb_b", "low", origins) + f"sub.u64 %pkdb_a, {access.base}, %pkdb_b;"
    text += f"add.s64 %pkdb_a, %pkdb_a, {access.offset};" if access.offset else ""
    text += code.read("%pkdb_b", "limit", origins, width)
    levels = range(gaps[origins[0]] if len(origins) == 1 else 0)
    if not levels:
        return text + "setp.ge.and.u64 %pkdb_out, %pkdb_a, %pkdb_b, %pkdb_on;"
    text += "setp.ge.u64 %pkdb_out, %pkdb_a, %pkdb_b;"
    for level in levels:
        text += (
            code.read("%pkdb_b", "reciprocal", origins, level) + "mul.hi.u64 %pkdb_c, %pkdb_a, %pkdb_b;"
            + code.read("%pkdb_b", "period", origins, level) + "mul.lo.u64 %pkdb_c, %pkdb_c, %pkdb_b;"
            "sub.u64 %pkdb_a, %pkdb_a, %pkdb_c; sub.u64 %pkdb_c, %pkdb_a, %pkdb_b;"
            "min.u64 %pkdb_a, %pkdb_a, %pkdb_c;"
            + code.read("%pkdb_b", "length", origins, level, width)
            + "setp.ge.or.u64 %pkdb_out, %pkdb_a, %pkdb_b, %pkdb_out;"
        )  # fmt: skip
    return text + "and.pred %pkdb_out, %pkdb_out, %pkdb_on;"


def word(meaning: tuple[object, ...], arrays: Sequence[Array | None], is_on: bool) -> int:
    """For the table. `arrays` are those of the origins that `meaning` names."""
    name, _, *more = meaning
    numbers = [each for each in more if isinstance(each, int)]
    if not is_on:
        return _NO_LIMIT if name in ("limit", "length") else 0
    low, high = hull(arrays)
    if name in ("low", "limit"):
        return low if name == "low" else max(high - low - numbers[0] + 1, 0)
    assert arrays[0] is not None
    period, length = arrays[0].gaps()[numbers[0]]
    return (
        period
        if name == "period"
        else 2**64 // period
        if name == "reciprocal"
        else max(length - numbers[1] + 1, 0)
    )


class _Steering:
    def __init__(self, module: Module, accesses: Accesses, may_wait: bool, may_end: bool) -> None:
        flows = Dependences(module.instructions)
        for access in accesses.all:  # What it stores, it may load again.
            for origin in access.origins:
                if access.kind != "load":
                    flows.add(access.instruction, origin)
                if access.kind != "store":
                    flows.add(origin, access.instruction)
        loaded = flows.after(each.instruction for each in accesses.all if each.kind != "store")
        branches = [
            each for each in module.instructions if each.name in ("bra", "brx", "ret") and each in loaded
        ]

        def deciding(store: Access) -> list[str]:
            return names_in(f"{store.instruction.guard} {store.instruction.operands[0]}")

        kept = accesses.origins("load", "atomic")
        self.stores = {
            each
            for each in accesses.all
            if each.kind == "store" and not each.origins <= kept
            if branches or not loaded.isdisjoint(deciding(each))
        }
        polls = [
            branch for poll, branch in itertools.pairwise(module.instructions) if poll.name == "mbarrier"
        ]
        self.waits = [
            each
            for each in dict.fromkeys([*branches * may_wait, *polls * may_end])
            if each.is_kernels and module.goes_back(each)
        ]
        steered = [*(name for each in self.stores for name in deciding(each)), *branches]
        self.loads = flows.before(steered) if self.stores or self.waits else set()


def write_tests(
    code: Code, module: Module, accesses: Accesses, gaps: Sequence[int], may_wait: bool, may_end: bool
) -> None:
    """Leaves %pkdb_on and %pkdb_go set at each access: whether the kernel would make it, and whether it does.

    `may_wait`: it has a `while`. `may_end`: other tests may end some of its threads.
    """
    steering = _Steering(module, accesses, may_wait, may_end)
    record = code.read("%pkdb_record", "record")
    for access in accesses.all:
        instruction, text = access.instruction, activity(access)
        if access.base and access.is_attributed:
            text += _outside(code, access, gaps)
            text += f"@%pkdb_out mov.b32 %pkdb_site, {access.site}; xor.pred %pkdb_go, %pkdb_on, %pkdb_out;"
            if access.kind != "store" and instruction in steering.loads:
                text += f"{record} @%pkdb_out st.relaxed.gpu.global.u32 [%pkdb_record+{ABORTED}], 1;"
        else:
            text += "mov.pred %pkdb_go, %pkdb_on;"
        if access in steering.stores:
            text += f"{record} ld.relaxed.cta.global.u32 %pkdb_r, [%pkdb_record+{ABORTED}];"
            text += "setp.eq.and.u32 %pkdb_go, %pkdb_r, 0, %pkdb_go;"
        if _source_size(access):
            text += "selp.b32 %pkdb_size, %pkdb_size, 0, %pkdb_go;"
            rest = instruction.operands[3 + _has_source_size(instruction) :]
            code.instead[instruction] = instruction.written(
                None, [*instruction.operands[:3], "%pkdb_size", *rest]
            )
        else:
            code.instead[instruction] = instruction.written("%pkdb_go")
        code.before[instruction].append(text)
    for branch in steering.waits:
        taken = f"@{branch.guard} " if branch.guard else ""
        code.before[branch].append(
            f"{record} mov.b32 %pkdb_r, 0; {taken}ld.volatile.global.u32 %pkdb_r, [%pkdb_record+{ABORTED}];"
            f"setp.ne.u32 %pkdb_p, %pkdb_r, 0; @%pkdb_p bra {END};"
        )
    code.keep("%pkdb_site")
    code.news.append("%pkdb_site")
    code.epilogue.append(
        "cvt.u32.u64 %pkdb_r, %pkdb_program; not.b32 %pkdb_r, %pkdb_r;"
        "mov.b64 %pkdb_a, {%pkdb_site, %pkdb_r};"
        f"setp.ne.u32 %pkdb_p, %pkdb_site, 0; @%pkdb_p red.global.max.u64 [%pkdb_record+{OUTSIDE}], %pkdb_a;"
    )
