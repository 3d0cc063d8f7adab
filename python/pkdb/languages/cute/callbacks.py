"""Has a variant's host function call back into the agent round each launch.

Only the compiled host function knows a launch's grid and tensors, and whether and how often it is made. It
puts those into some words, and the first call replaces them with its answer: whether to launch, and the
kernel's last arguments.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from cutlass._mlir import ir
from cutlass._mlir.dialects import arith, builtin, llvm, scf

from pkdb.languages.cute import addresses, dataflow
from pkdb.languages.cute.emitting import constant, integer

# The DSL's compiler crashes on an indirect call. So the host function has libc make it: `bsearch`, over one
# element, passes its key to the function that it is given.
_Comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p)


class Listener(Protocol):
    """Neither method may raise."""

    def begin(self, kernel: int, words: Iterator[int]) -> Sequence[int] | None:
        """The words are the stream, its shared bytes, the grid, the block, and then the tensors' own.

        Returns the kernel's last arguments, or None to leave the launch out.
        """

    def end(self) -> None: ...


class _Listening(threading.local):
    listener: Listener | None = None


_listening = _Listening()


@contextlib.contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    before, _listening.listener = _listening.listener, listener
    try:
        yield
    finally:
        _listening.listener = before


def _begin(words: Any, _element: Any) -> int:
    assert _listening.listener is not None
    answer = _listening.listener.begin(words[0], iter(words[2 : words[1]]))
    for index, word in enumerate([0] if answer is None else [1, *answer]):
        words[index] = word
    return 0


def _end(_words: Any, _element: Any) -> int:
    assert _listening.listener is not None
    _listening.listener.end()
    return 0


_BEGIN, _END = _Comparison(_begin), _Comparison(_end)


def declare(module: Any) -> None:
    with ir.InsertionPoint.at_block_begin(module.body):
        llvm.LLVMFuncOp(
            "bsearch", ir.TypeAttr.get(ir.Type.parse("!llvm.func<ptr (ptr, ptr, i64, i64, ptr)>"))
        )


def _call_back(function: Any, words: Any) -> None:
    address = llvm.inttoptr(words.type, constant(ctypes.cast(function, ctypes.c_void_p).value or 0))
    llvm.CallOp(words.type, [words, words, constant(1), constant(1), address], [], [], callee="bsearch")


def _sizes(launch: Any, what: str) -> list[Any]:
    configuration = dataflow.maker(dataflow.operands(launch)[0]).opview
    return [getattr(configuration, f"{what}Dim{axis}") for axis in "XYZ"]


def largest_block(launch: Any) -> list[int]:
    made = [dataflow.maker(each) for each in _sizes(launch, "block")]
    is_fixed = all(each is not None and each.name == "arith.constant" for each in made)
    return [each.attributes["value"].value for each in made] if is_fixed else [1024, 1, 1]


def surround(launch: Any, kernel: int, tensors: Sequence[Any], more_arguments: int) -> None:
    host, pointer = launch.parent, llvm.PointerType.get()
    while host.parent.parent is not None:
        host = host.parent
    given, readers = dataflow.operands(launch), [use.owner.operation for use in launch.result.uses]
    if [each.name for each in readers] != ["cuda.cast"]:
        raise RuntimeError("it is launched in a way that pkdb does not know")
    with dataflow.at(launch), launch.location:
        stream = builtin.unrealized_conversion_cast([pointer], [dataflow.maker(given[0]).opview.stream])
        facts = [llvm.ptrtoint(integer(64), stream)]
        shared = dataflow.maker(given[0]).opview.dynamicSmemBytes
        facts += [shared if shared.type.width == 64 else llvm.zext(integer(64), shared)]
        facts += [llvm.zext(integer(64), each) for what in ("grid", "block") for each in _sizes(launch, what)]
        facts += [
            each
            for tensor in tensors
            for each in (addresses.address_of(tensor), *addresses.numbers_of(tensor))
        ]
        facts = [constant(kernel), constant(2 + len(facts)), *facts]
        with ir.InsertionPoint.at_block_begin(host.regions[0].blocks[0]):
            words = llvm.alloca(pointer, constant(max(len(facts), 1 + more_arguments)), integer(64))

        def word(index: int) -> Any:
            return llvm.getelementptr(pointer, words, [], [index], integer(64), llvm.GEPNoWrapFlags.none)

        for index, fact in enumerate(facts):
            llvm.store(fact, word(index))
        _call_back(_BEGIN, words)
        wanted, *more = [llvm.load(integer(64), word(index)) for index in range(1 + more_arguments)]
        status = readers[0].result.type
        branch = scf.IfOp(arith.trunci(integer(1), wanted), [status], has_else=True)
        with ir.InsertionPoint(branch.then_block):
            named = (launch.attributes[number] for number in range(len(launch.attributes)))
            attributes = {each.name: each.attr for each in named}
            again = ir.Operation.create(launch.name, [launch.result.type], [*given, *more], attributes)
            scf.YieldOp([ir.Operation.create("cuda.cast", [status], [again.result]).result])
        with ir.InsertionPoint(branch.else_block):
            scf.YieldOp([constant(0, status.width)])
        _call_back(_END, words)
    readers[0].result.replace_all_uses_with(branch.results[0])
    readers[0].erase()
    launch.erase()
