"""Lists a kernel's accesses to memory. One that no variant can test is listed too, with the reason."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pkdb.languages.cute import assembly, chains, dataflow
from pkdb.languages.cute.dataflow import bare, bits_of, memory_of, numbers_in, operands
from pkdb.languages.cute.owners import Finder, Owner, Owners

# These dialects reach memory only by the operations that are named below.
_KNOWN_DIALECTS = ("arith", "math", "scf", "builtin", "cute", "iket", "ub")
_ON_POINTERS = re.compile(
    r"llvm\.(ptrtoint|getelementptr|addrspacecast|bitcast|icmp|select|insertvalue|intr\.assume)|nvvm\.mapa"
    r"|.*(prefetch|fence|make_|get_|_value|partition|tma_desc|tensormap|tmem_ptr|alloc_tmem).*"
)
_PRINTS = re.compile(r"cute\.print.*|gpu\.printf|(llvm|func)\.call")
_ACROSS_DEVICES = re.compile(r"\bsys\b|multimem")
# All the lanes of a warp must make it, or an mbarrier waits for it.
_INDISPENSABLE = re.compile(r"ldsm|stsm|matrix|tma|bulk|dsmem|tmem|s2t|mbarrier")
_ORDERED = re.compile(r"acquire|release|acq_rel|relaxed|volatile|seq_cst|monotonic|^atom|^red|mbarrier")


@dataclass(eq=False)
class Access:
    operation: Any
    target: Any  # a tensor, a pointer or an integer; None if not even that is known
    reads: bool
    writes: bool
    element: str = ""  # by MLIR's name
    count: int = 0  # of adjacent elements at a pointer; 0 for all of a tensor
    offset: int = 0  # in bytes, from a pointer
    coordinate: Any = None  # of a tensor's one element
    mask: Any = None  # a vector of booleans, or a copy's tensor of them
    values: tuple[Any, ...] = ()  # that it writes
    inputs: tuple[Access, ...] = ()  # the reads of the same operation, from which it has what it writes
    can_be_left_out: bool = True
    is_deferred: bool = False  # its data moves after the operation has ended
    is_ordered: bool = False  # it is atomic, or has an order or a scope
    is_mbarrier: bool = False
    is_by_warp: bool = False  # all its lanes make it together, as `ldmatrix`
    is_descriptor: bool = False  # `target` is a TMA atom, which keeps to the shape of its tensor
    obstacle: str = ""  # why it cannot be located
    owners: Owners = field(default_factory=frozenset)
    space: str = ""

    @property
    def known_owners(self) -> list[Owner]:
        return [each for each in self.owners if each]

    @property
    def is_global(self) -> bool:
        return self.space in ("global", "generic")


class Survey:
    def __init__(self, kernel: Any, launch: Any) -> None:
        self.finder = Finder(kernel, launch)
        self.accesses: list[Access] = []
        self.is_noticed = False  # A second run would be seen: it prints, or deals with other devices.
        self.operations = [each.operation for each in chains.operations(kernel)]
        for operation in self.operations:
            found = list(_accesses(operation))
            self.accesses += found
            for access in found:
                self._place(access)
            is_ordered = any(each.is_global and (each.is_ordered or each.obstacle) for each in found)
            if is_noticed(operation) or (is_ordered and _ACROSS_DEVICES.search(words_of(operation))):
                self.is_noticed = True
        used = {owner for access in self.accesses for owner in access.owners}
        self.arguments = [each for each in self.finder.order if each and each.is_argument and each in used]

    def _place(self, access: Access) -> None:
        access.owners = frozenset({None}) if access.target is None else self.finder.owners(access.target)
        memory = access.target is not None and memory_of(access.target)
        spaces = {each.space if each else "generic" for each in access.owners}
        if memory and memory.space != "generic":
            access.space = memory.space
        elif not access.space:
            access.space = spaces.pop() if len(spaces) == 1 else "generic"
        if access.space == "generic" and access.known_owners and access.known_owners[0].space != "global":
            access.space = access.known_owners[0].space
        if not all(_can_be_held_against(access, each) for each in access.known_owners):
            access.owners = frozenset({None})
        if access.space == "tensor":
            access.obstacle = "is in tensor memory"


def _can_be_held_against(access: Access, owner: Owner) -> bool:
    is_alike = owner.space == ("global" if access.is_global else access.space)
    return is_alike and (owner.is_argument or dataflow.is_visible(owner.value, access.operation))


def is_noticed(operation: Any) -> bool:
    """Whether it prints, or calls what pkdb cannot see."""
    return _PRINTS.fullmatch(operation.name) is not None


def words_of(operation: Any) -> str:
    """Its name and its attributes."""
    attributes = operation.attributes
    return " ".join([operation.name, *(str(attributes[index].attr) for index in range(len(attributes)))])


def _of_tensor(operation: Any, tensor: Any, writes: bool, **more: Any) -> Access:
    memory = memory_of(tensor)
    return Access(operation, tensor, not writes, writes, memory.element if memory else "", **more)


def _accesses(operation: Any) -> Iterator[Access]:
    name = operation.name
    if name in ("cute.copy", "cute.copy_atom_call"):
        yield from _of_copy(operation)
    elif name in ("cute.gemm", "cute.mma_atom_call"):
        result, *factors = operands(operation)[1:]
        inputs = tuple(_of_tensor(operation, each, False, can_be_left_out=False) for each in factors)
        yield from inputs
        yield _of_tensor(operation, result, True, inputs=inputs, can_be_left_out=False)
    elif name in ("cute.memref.load", "cute.memref.store"):
        tensor, coordinate, *stored = operands(operation)
        yield _of_tensor(operation, tensor, bool(stored), coordinate=coordinate, values=tuple(stored))
    elif name in ("cute.memref.load_vec", "cute.memref.store_vec"):
        given = operands(operation)
        stored = [given.pop(0)] if "store" in name else []
        mask = next((each for each in given[1:2] if numbers_in(each.type)[0] == "i1"), None)
        yield _of_tensor(operation, given[0], bool(stored), mask=mask, values=tuple(stored))
    elif name in ("llvm.inline_asm", "nvvm.inline_ptx"):
        yield from (_of_assembly(operation, each) for each in assembly.references(operation))
    elif name in ("cute.ptr.load", "cute.ptr.store", "cute.load_scaled_index") or not (
        name.partition(".")[0] in _KNOWN_DIALECTS or _ON_POINTERS.fullmatch(name)
    ):
        yield from _through_pointers(operation)


def _of_assembly(operation: Any, reference: assembly.Reference) -> Access:
    opcode, size = reference.opcode, reference.size
    bits = next(each for each in (32, 16, 8) if 8 * size % each == 0)
    is_shared = opcode == "mbarrier" or (".shared" in opcode and ".global" not in opcode)
    return Access(
        operation,
        reference.address,
        reference.reads,
        reference.writes,
        f"i{bits}",
        8 * size // bits,
        reference.offset,
        values=reference.data,
        # It may do more than this access, such as branch or wait.
        can_be_left_out=not _INDISPENSABLE.search(assembly.text_of(operation)),
        is_deferred=".async" in opcode,
        is_ordered=bool(_ORDERED.search(opcode)),
        is_mbarrier=opcode.startswith("mbarrier"),
        obstacle="" if size and reference.address is not None else "is in inline PTX that pkdb cannot follow",
        space="shared" if is_shared else "",
    )


def _of_copy(operation: Any) -> Iterator[Access]:
    atom, *tensors = operands(operation)
    kind = str(atom.type)
    with dataflow.at(operation), operation.location:
        view = operation.opview
        mask = None if view.pred is None else bare(view.pred)
        sources = len(view.src) if isinstance(view.src, list) or "List" in type(view.src).__name__ else 1
    common: dict[str, Any] = {
        "mask": mask,
        "can_be_left_out": not _INDISPENSABLE.search(kind),
        "is_deferred": bool(re.search("async|tma|bulk|dsmem", kind)),
        "is_ordered": bool(_ORDERED.search(kind)),
        "is_by_warp": bool(re.search("ldsm|stsm", kind)),
    }

    def side(tensor: Any, writes: bool, **more: Any) -> Access:
        if memory_of(tensor):
            return _of_tensor(operation, tensor, writes, **common, **more)
        reads = not writes or "reduce" in kind
        return Access(operation, atom, reads, writes, is_descriptor=True, space="global", **common, **more)

    source = side(tensors[0], False)
    target = side(tensors[sources], True, inputs=(source,))
    if re.search("reduce|reduction", kind):
        target.reads = target.is_ordered = True
    yield from (source, target)


def _through_pointers(operation: Any) -> Iterator[Access]:
    name, given = operation.name, operands(operation)
    pointers = [each for each in given if memory_of(each) or str(each.type).startswith("memref<")]
    if not pointers:
        return
    others = [each for each in given if each not in pointers]
    moves = {
        **dict.fromkeys(("cute.ptr.load", "llvm.load", "nvvm.load.ext"), (True, False)),
        **dict.fromkeys(("cute.ptr.store", "llvm.store", "nvvm.store.ext"), (False, True)),
        **dict.fromkeys(("nvvm.atomicrmw", "nvvm.red", "llvm.atomicrmw", "llvm.cmpxchg"), (True, True)),
    }.get(name)
    if moves and len(pointers) == 1:
        reads, writes = moves
        element, count = numbers_in(others[0].type if writes else operation.results[0].type)
        if bits_of(element):
            is_ordered = (reads and writes) or bool(_ORDERED.search(words_of(operation)))
            values = tuple(others[:1]) if writes else ()
            yield Access(
                operation, pointers[0], reads, writes, element, count, values=values, is_ordered=is_ordered
            )
            return
    for pointer in pointers:
        access = Access(operation, pointer, True, True, "i64", 1, can_be_left_out=False, is_ordered=True)
        if name in ("nvvm.ldmatrix", "nvvm.stmatrix"):
            access.count, access.is_ordered, access.is_by_warp = 2, False, True
            access.reads, access.writes = "ld" in name, "st" in name
        elif ".mbarrier." in name:
            access.is_mbarrier = True
        else:
            access.obstacle = f"is by {name}, which pkdb does not know"
        yield access
