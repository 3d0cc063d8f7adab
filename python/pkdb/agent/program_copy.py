"""The copy of the stopped program, which serves its objects to the evaluator (pkdb/evaluate/host.py).

src/python/program_copy.cpp forks it. Before any of the user's code runs in it, it lets go of all that it
shares with the program: files, sockets and shared memory.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import importlib.util
import mmap
import os
import signal
import sys
import threading
import tracemalloc
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, MethodType
from typing import TYPE_CHECKING, Any, NoReturn

from pkdb.agent import host_names
from pkdb.agent.frames import user_frames
from pkdb.common import arrays, patching
from pkdb.common.errors import Refusal
from pkdb.common.files import is_library_file, real_path
from pkdb.common.introspection import globals_of
from pkdb.common.link import Link
from pkdb.evaluate import moving, relay, tensors
from pkdb.evaluate.object_server import Found, ObjectServer

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.protocol.evaluator import Capture, Context
    from pkdb.protocol.launches import HostFrame
    from pkdb.protocol.values import Array

Span = tuple[int, int]  # an address and a size


def _mappings() -> Iterator[tuple[int, int, str]]:
    with open("/proc/self/maps", errors="replace") as lines:
        for line in lines:
            span, rights = line.split(maxsplit=2)[:2]
            first, end = (int(each, 16) for each in span.split("-"))
            yield first, end, rights


def _let_go(kept: int) -> list[tuple[int, int]]:
    """Returns the ranges of memory that are the copy's own."""
    # Every use of the first fails, where /dev/null would give a file's reader a false end.
    unusable, nothing = os.open("/", os.O_PATH), os.open(os.devnull, os.O_RDWR)
    for fd in {*map(int, os.listdir("/proc/self/fd"))} - {kept, unusable, nothing}:
        os.dup2(nothing if fd <= 2 else unusable, fd)
    for number in signal.valid_signals():
        ctypes.CDLL(None).signal(number, None)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    own = []
    for first, end, rights in list(_mappings()):
        if rights[1] == "w" and rights[3] == "s":
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(first), ctypes.c_size_t(end - first), mmap.PROT_READ)
        elif rights[1] == "w":
            own.append((first, end))
    return own


def _still_running(recorded: Sequence[HostFrame], stack: list[FrameType]) -> dict[int, FrameType]:
    """By their place in `recorded`. Both have the innermost first."""
    found: dict[int, FrameType] = {}
    stack, may_skip = list(stack), True  # A record may lack outer frames, and says where it lacks others.
    for index, frame in reversed(list(enumerate(recorded))):
        if not frame["file"]:
            may_skip = True
            continue
        wanted = (frame["file"], frame["function"])
        places = [(real_path(each.f_code.co_filename), each.f_code.co_name) for each in stack]
        while may_skip and places and places[-1] != wanted:
            del places[-1], stack[-1]
        if places[-1:] != [wanted]:
            break
        found[index], may_skip = stack.pop(), False
        if found[index].f_lineno != frame["line"]:  # What it had called has returned.
            break
    return found


def _show_tensors_without_gpu(server: ObjectServer) -> None:
    """All that PyTorch needs of a tensor's memory to print it is the corners."""
    printing = sys.modules["torch"]._tensor_str

    @patching.around(printing, "_tensor_str")
    def of_corners(plain: Any, tensor: Any, indent: int) -> Any:
        if (value := server.address_of(tensor)) is None or value["space"] == "host":
            return plain(tensor, indent)
        import numpy as np

        array, edge = server.in_memory(value, "the tensor"), printing.PRINT_OPTS.edgeitems
        is_cut = array.size > printing.PRINT_OPTS.threshold
        # One more element an axis makes it put its `...` there.
        kept = [
            [*range(edge + 1), *range(-edge, 0)] if is_cut and n > 2 * edge else range(n) for n in array.shape
        ]
        corners = tensors.to_torch(array[np.ix_(*kept)] if array.ndim else array, "cpu")
        with patching.Temporary(printing.PRINT_OPTS, "threshold", 0 if is_cut else array.size):
            return plain(corners, indent)


def _keep_torch_true(torch: Any) -> None:
    def refuse(*_given: object, **_named: object) -> NoReturn:
        raise Refusal("PyTorch's counts of the GPU's memory can be had only at the host prompt")

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The others have not been copied.
    patching.replace(torch, "get_num_threads", lambda: threads)
    patching.replace(torch.cuda.memory, "memory_stats_as_nested_dict", refuse)  # or each would be 0


class _Program:
    def __init__(self, launcher: Launcher | None, tops: Mapping[int, FrameType]) -> None:
        own = threading.get_ident()
        order = sorted(tops, key=lambda thread: (thread != own, thread != threading.main_thread().ident))
        self.stacks = [list(user_frames(tops[thread])) for thread in order]
        self.main_stack = list(user_frames(tops.get(threading.main_thread().ident or 0)))
        self.live = launcher.session.live if launcher else None
        self.launches = [each.launch for each in launcher.followed] if launcher else []
        self.own_memory: list[tuple[int, int]] = []


class _Server(ObjectServer):
    def __init__(self, link: Link, program: _Program) -> None:
        super().__init__(link)
        self._program = program
        self._recorded: list[HostFrame] = []
        self._frames: dict[int, FrameType] = {}
        self._spans: set[tuple[int, int]] = set()  # of the arrays that are known to be the program's
        self._uses_gpu = "cupy" in sys.modules
        if (torch := sys.modules.get("torch")) is not None:
            self._uses_gpu |= torch.version.cuda is not None or torch.version.hip is not None
            _keep_torch_true(torch)
            _show_tensors_without_gpu(self)
        tracemalloc.stop()
        tracemalloc.start()  # to tell the program's arrays from those that are made here

    def in_memory(self, value: Array, label: str) -> Any:
        from pkdb.evaluate import geometry

        geometry.is_programs = self.address_of
        return super().in_memory(value, label)

    def on_begin(self, context: Context) -> tuple[set[int], list[Span], bool]:
        """The frames that have returned, the kernel's arrays on the host, and whether there may be a GPU."""
        self._recorded, own = context["frames"], context["own_frames"]
        matches = (_still_running(self._recorded[:own], each) for each in self._program.stacks)
        self._frames = max(matches, key=len, default={})
        of_main = _still_running(self._recorded[own:], self._program.main_stack)
        self._frames |= {own + index: frame for index, frame in of_main.items()}
        described = (arrays.describe(each) for launch in self._program.launches for each in launch.arrays())
        spans = [each.span() for each in described if each and not each.on_device]
        returned = set(range(len(self._recorded))) - self._frames.keys()
        return returned, [(first, end - first) for first, end in spans], self._uses_gpu

    def on_overwrite(self, writes: list[tuple[int, bytes]]) -> None:
        """Of the program's memory, since it was copied."""
        for address, data in writes:
            for first, end in self._program.own_memory:
                first, end = max(first, address), min(end, address + len(data))
                if first < end:
                    ctypes.memmove(first, data[first - address : end - address], end - first)

    # --- Names ---

    def _globals_of(self, file: str | None) -> dict[str, Any]:
        scopes = (scope for launch in self._program.launches for scope in launch.kernel.find_scopes())
        frames = (frame for stack in self._program.stacks for frame in stack)
        found = [scope.globals for scope in scopes if scope.file == file and scope.globals]
        found += [frame.f_globals for frame in frames if real_path(frame.f_code.co_filename) == file]
        return found[0] if found else (file and globals_of(file)) or {}

    def _surroundings(self, frames: range, file: str | None) -> tuple[list[FrameType], Mapping[str, Any]]:
        returned = [self._recorded[index]["file"] for index in frames[:1] if index not in self._frames]
        running = [self._frames[index] for index in frames if index in self._frames]
        return running, collections.ChainMap(*map(self._globals_of, [*returned, file]))

    def on_look_up(self, name: str, frames: range, kernel_file: str | None) -> list[Found]:
        namespaces = host_names.namespaces_for(name, *self._surroundings(frames, kernel_file))
        return next(([self.found(each[name])] for each in namespaces if name in each), [])

    def on_own_names(self, index: int) -> list[str]:
        frame = self._frames[index]
        is_module = frame.f_code.co_name == "<module>"
        names = frame.f_globals if is_module else host_names.variables_of(frame, is_launching=index == 0)
        return list(filter(host_names.is_public, names))

    def on_all_names(self, frames: range, kernel_file: str | None) -> set[str]:
        running, others = self._surroundings(frames, kernel_file)
        namespaces = [each for frame in running for each in (frame.f_globals, frame.f_locals)]
        return set(filter(host_names.is_variable, set(others).union(*namespaces)))

    def on_methods(self, name: str, file: str | None) -> dict[str, Found]:
        """Those of that name among a file's classes."""
        members = (
            getattr(each, name, None) for each in self._globals_of(file).values() if isinstance(each, type)
        )
        return {each.__qualname__: self.found(each) for each in members if self.is_kernel_code(each)}  # type: ignore[union-attr]

    def on_import(self, name: str, members: tuple[str, ...]) -> list[Found]:
        if (top := name.partition(".")[0]) not in sys.modules:
            specification = importlib.util.find_spec(top)
            places = (
                [specification.origin, *(specification.submodule_search_locations or ())]
                if specification
                else []
            )
            if all(is_library_file(each) or not os.path.exists(each) for each in places if each):
                return []
        return [self.found(__import__(name, fromlist=members))]

    # --- Objects ---

    def address_of(self, obj: object) -> Array | None:
        array = None
        with contextlib.suppress(Exception):
            array = arrays.describe(obj) if not isinstance(obj, tuple) else None
        if array is None:
            return None
        first, end = array.span()
        if tracemalloc.get_object_traceback(obj) is None:
            self._spans.add((first, end))
        elif not array.on_device and not any(low <= first and end <= high for low, high in self._spans):
            return None
        return array.exported()

    def is_kernel_code(self, obj: object) -> bool:
        function = obj.__func__ if type(obj) is MethodType else obj
        return self._program.live is not None and self._program.live.is_kernel_code(function)

    def on_helper(self, callee: Any) -> tuple[object, list[Found]]:
        assert self._program.live is not None
        is_method = type(callee) is MethodType
        helper = self._program.live.helper(callee.__func__ if is_method else callee)
        return helper, [self.found(callee.__self__)] if is_method else []

    def on_capture(self, request: Capture) -> str:
        def read(on_device: bool, address: int, size: int) -> bytearray:
            return self.memory.read("device" if on_device else "host", [[address, size]])

        if self._program.live is None:
            raise Refusal("`capture` needs a program that pkdb has started")
        return self._program.live.capture(self._program.launches, request, read)

    def on_surroundings(self) -> moving.Surroundings:
        return moving.surroundings()

    def on_pack(self, obj: object) -> bytes:
        return moving.pack(obj)


def serve(launcher: Launcher | None, fd: int, tops: Mapping[int, FrameType]) -> NoReturn:
    """`tops` has each thread's innermost frame."""
    program = _Program(launcher, tops)
    if launcher is not None:
        launcher.session.active = False
    alive = threading.enumerate()  # Python has marked all but this thread as ended.
    patching.replace(threading.Thread, "is_alive", lambda thread: thread in alive)
    sys.setrecursionlimit(sys.getrecursionlimit() + 200)
    program.own_memory = _let_go(fd)
    if "numpy" in sys.modules:  # once for all workers
        importlib.import_module("pkdb.evaluate.arrays")
    relay.relay(Link(fd), lambda link: _Server(link, program).answer_calls())
