"""A launch, ready to be saved: its script and sources, and where its inputs lie."""

from __future__ import annotations

import contextlib
import importlib.metadata
import io
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pkdb.common import capture_file
from pkdb.common.arrays import Array, row_major
from pkdb.common.errors import Refusal
from pkdb.common.snapshots import Snapshot
from pkdb.languages.interface import Call
from pkdb.live import buffers
from pkdb.live.captures.originals import Originals
from pkdb.live.captures.scribe import Scribe
from pkdb.live.captures.spelling import Unsayable
from pkdb.live.units import amount

Read = Callable[[bool, int, int], bytes | bytearray]
"""Takes whether the memory is a device's, its address and its size."""

_PIECE = 16 << 20
_ALIGNMENT = 256
_SCRIPT = "launch.py"
_RESERVED = (
    "saved",
    "space",
    "arrays",
    "memory",
    "result",
    "sources",
    "os",
    "pk",
    "policy",
    "print",
    "object",
)
_DISTRIBUTIONS = ("pkdb", "numpy", "torch", "triton", "pykokkos", "nvidia-cutlass-dsl")


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def _header(region: buffers.Region, arrays: list[Array]) -> bytes:
    """One plain array has its own type and shape. Others are bytes, which the script lays arrays over."""
    dtype, shape = "uint8", (region.size,)
    if len(arrays) == 1 and list(arrays[0].strides) == row_major(arrays[0].shape, arrays[0].item_size):
        dtype, shape = (arrays[0].dtype, arrays[0].shape) if hasattr(np, arrays[0].dtype) else (dtype, shape)  # type: ignore[assignment]
    facts = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), facts)
    return stream.getvalue()


def _sources_of(region: buffers.Region, snapshots: Sequence[Snapshot]) -> Iterator[tuple[bool, int, int]]:
    """Where its bytes are, in order: in a snapshot if one has them."""
    at, end = region.address, region.address + region.size
    copies = [
        (*array.span(), each.is_on_device, copy)
        for each in snapshots
        if each.is_of_device == region.on_device
        for array, copy in each.copies
    ]
    for low, high, on_device, copy in [*sorted(copies), (end, end, False, 0)]:
        first, last = min(max(low, at), end), min(high, end)
        yield region.on_device, at, first - at
        yield on_device, copy + first - low, last - first
        at = max(first, last)


class Draft:
    def __init__(self, scribe: Scribe, call: Call, describe: Callable[[object], Array | None]) -> None:
        self._scribe, self._call = scribe, (call := scribe.settled(call))
        function = scribe.language.function_of(call.kernel)
        self._name = function.__name__ if function else "a kernel"
        self._originals = originals = Originals(scribe, describe)
        originals.script.file.bound |= dict.fromkeys(_RESERVED, self)
        try:
            self._statement = scribe.launch(call, originals.script)
        except Unsayable as why:
            raise Refusal(f"This launch cannot be saved: {why}") from None
        originals.finish()
        self.notes = originals.notes
        spaces = (*scribe.gpu_spaces, *scribe.cpu_spaces(call))
        self._environments = {space: scribe.environment(space) for space in spaces}
        self._regions: dict[buffers.Region, dict[str, Array]] = {}
        regions = buffers.lay_out(list(originals.arrays.values()))
        for name, array in originals.arrays.items():
            self._regions.setdefault(buffers.region_of(array, regions), {})[name] = array

    def _loading(self) -> Iterator[str]:
        for region, arrays in self._regions.items():
            yield f'memory = arrays.load("data/{next(iter(arrays))}.npy", skew={region.address % _ALIGNMENT})'
            for name, array in arrays.items():
                shape, strides = (tuple(map(int, each)) for each in (array.shape, array.strides))
                place = f"{shape=}, {strides=}, offset={array.address - region.address}"
                yield f'{name} = memory.array("{name}", {array.dtype!r}, {place})'
                yield from self._scribe.array(name, array, self._originals.script)

    def _script(self) -> tuple[str, int]:
        """With the line of the launch."""
        scribe, file, loading = self._scribe, self._originals.script.file, list(self._loading())
        on_gpu, on_cpu = scribe.gpu_spaces, scribe.cpu_spaces(self._call)
        usage = f"python {_SCRIPT} [{' | '.join((*on_gpu, *on_cpu))}]"
        before = [
            f'"""One launch of {self._name}, saved by pkdb. To run it: {usage}"""',
            *["import os"] * any(self._environments.values()),
            "import saved",
            "",
            f"space = saved.choose_space({self._call.space!r}, {on_gpu=}, {on_cpu=})",
            *[f"os.environ.update({self._environments}[space])"] * any(self._environments.values()),
            *dict.fromkeys([*scribe.before_imports(), *file.head]),
            "",
            f"arrays = saved.Arrays(space in {on_gpu}, {scribe.array_library!r})",
            *loading,
            *file.tail,
            "",
        ]
        after = [
            "arrays.show_changes()",
            *['print("result =", result)'] * self._statement.startswith("result"),
        ]
        text = "\n".join([*before, ""])
        return text + "\n".join([self._statement, *after, ""]), text.count("\n") + 1

    def save(self, path: str, read: Read, snapshots: Sequence[Snapshot] = (), failure: str = "") -> str:
        """Returns what to tell the user."""
        scribe, (script, line) = self._scribe, self._script()
        manifest: capture_file.Manifest = {
            "format": capture_file.FORMAT,
            "version": capture_file.VERSION,
            "kernel": self._name,
            "language": scribe.language.name,
            "space": self._call.space,
            "gpu_spaces": list(scribe.gpu_spaces),
            "cpu_spaces": list(scribe.cpu_spaces(self._call)),
            "environments": self._environments,
            "runtime": scribe.runtime,
            "failure": failure,
            "notes": self.notes,
            "script": _SCRIPT,
            "line": line,
        }
        texts = {_SCRIPT: script, "saved.py": Path(__file__).with_name("saved.py").read_text()}
        texts["sources/__init__.py"] = ""
        texts |= {f"sources/{each.name}.py": each.text() for each in self._originals.files}

        def pieces(header: bytes, region: buffers.Region) -> Iterator[bytes | bytearray]:
            yield header
            for on_device, address, size in _sources_of(region, snapshots):
                for offset in range(0, size, _PIECE):
                    yield read(on_device, address + offset, min(_PIECE, size - offset))

        data = {}
        for region, arrays in self._regions.items():
            header = _header(region, list(arrays.values()))
            data[f"data/{next(iter(arrays))}.npy"] = capture_file.Data(region.size, pieces(header, region))
        capture_file.write(path, {**manifest, "versions": _versions()}, texts, data)
        size, name = amount(os.path.getsize(path)), os.path.basename(path)
        return "\n  ".join([f"Saved the launch of {self._name} in {name} ({size}).", *self.notes])
