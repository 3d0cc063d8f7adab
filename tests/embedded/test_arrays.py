"""Arrays from every library reach a kernel with no copy, and only where their memory can be used."""

import ctypes
import gc
import sys
import weakref
from typing import Any

import numpy as np
import pkdb.kokkos as pk
import pytest
from driver import ROOT, run_command
from embedded.machine import same
from pkdb.common import gpu
from pkdb.kokkos import views


@pk.workunit
def add_position(i, j, grid):
    grid[i][j] += 10 * i + j


def launch(grid: Any, space: pk.ExecutionSpace = pk.OpenMP) -> None:
    pk.parallel_for(pk.MDRangePolicy([0, 0], [3, 4], space=space), add_position, grid=grid)


POSITIONS = np.add.outer([0, 10, 20], range(4))


def offering(array: Any, *names: str) -> Any:
    """An object with one of the array's protocols, and nothing else."""
    attributes = {name: property(lambda _, name=name: getattr(array, name)) for name in names}
    return type("Offering", (), attributes)()


def by_dlpack(array: Any) -> Any:
    return offering(array, "__dlpack__", "__dlpack_device__")


@pytest.mark.parametrize("part", [np.s_[:3, :4], np.s_[6:0:-2, 1::2], np.s_[1:4, 7:3:-1]], ids=str)
@pytest.mark.parametrize(
    "offer",
    [
        lambda array: array,
        by_dlpack,
        lambda array: offering(array, "__array_interface__"),
        pk.array,
        lambda array: array.view(np.recarray),
    ],
    ids=["numpy", "dlpack", "array interface", "pk.array", "subclass"],
)
def test_any_strides(part: Any, offer: Any) -> None:
    whole, expected = np.zeros((8, 8)), np.zeros((8, 8))
    launch(offer(whole[part]))
    expected[part] = POSITIONS
    same(whole, expected)


def test_a_launch_keeps_no_reference() -> None:
    grid = np.zeros((3, 4))
    watcher = weakref.ref(grid)
    gc.disable()
    try:
        launch(grid)
        del grid
        assert watcher() is None
    finally:
        gc.enable()


def test_device_memory_is_refused_on_the_cpu() -> None:
    class OnDevice:
        @property
        def __cuda_array_interface__(self) -> dict[str, object]:
            return {"version": 3, "shape": (3, 4), "typestr": "<f8", "data": (4096, False)}

    with pytest.raises(pk.KernelError, match=r"grid is in device memory \(CudaSpace\).*OpenMP.*HostSpace"):
        launch(OnDevice())


def test_a_view_on_the_host() -> None:
    view = pk.View([2, 3], int, layout=pk.LayoutLeft)
    view[1][2] = 7
    view[0, :][1] = 5
    assert (view.dtype, view.shape, view.extent(1), len(view), view[1, 2]) == (pk.int32, (2, 3), 3, 2, 7)
    assert view.data.flags.f_contiguous
    twin = view.copy()
    twin.data *= 2
    view.resize(1, 2)
    view.set_precision(pk.double)
    same(view, [[0, 5], [0, 0]])
    same(twin, [[0, 10, 0], [0, 0, 14]])
    assert view.data.dtype == np.float64


class CountingGpu(gpu.Gpu):
    """Host memory in place of a device's, to see when a view is copied."""

    def __init__(self) -> None:
        self.blocks: dict[int, Any] = {}
        self.copies = 0

    def allocate(self, size: int) -> int:
        block = ctypes.create_string_buffer(size)
        self.blocks[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def free(self, address: int) -> None:
        del self.blocks[address]

    def copy(self, target: int, source: int, size: int) -> None:
        self.copies += 1
        ctypes.memmove(target, source, size)


def test_a_device_view_is_copied_only_when_the_other_side_has_changed(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    device = CountingGpu()
    monkeypatch.setattr(views, "open_gpu", lambda name: device)
    view = pk.View([4], pk.double, pk.CudaSpace)

    def add_one_on_the_device(part: Any) -> None:
        part._mirror.before_launch()
        np.asarray(type("Memory", (), {"__array_interface__": part.xp_array.__cuda_array_interface__})())[
            :
        ] += 1
        part._mirror.after_launch()

    view[0] = 5
    for _ in range(10):
        add_one_on_the_device(view)
    assert (view[0], view[1], device.copies) == (15, 10, 2)
    kept = view.data[1:]
    kept[0] = 0
    add_one_on_the_device(view[:2])
    same(kept, [1, 10, 10])
    del kept, view
    assert not device.blocks


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch(device: str, with_torch: dict[str, str]) -> None:
    """In a process of its own, so that the other tests run without PyTorch."""
    code = f"from embedded.test_arrays import use_pytorch; use_pytorch({device!r})"
    result = run_command([sys.executable, "-c", code], env=with_torch, cwd=ROOT / "tests")
    assert result.status == 0, result.output


def use_pytorch(device: str) -> None:
    import torch

    space, other = (pk.OpenMP, pk.Cuda) if device == "cpu" else (pk.Cuda, pk.OpenMP)
    tensor = torch.zeros(8, 3, dtype=torch.float64, device=device)
    part = tensor[1::2].T
    for offered in (part, pk.array(part), by_dlpack(part)):
        launch(offered, space)
    same(part.cpu().numpy(), 3 * POSITIONS)
    assert tensor[::2].count_nonzero() == 0
    with pytest.raises(pk.KernelError, match=r"grid is in .* memory"):
        launch(part, other)


@pytest.mark.gpu
def test_cupy() -> None:
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    part = cupy.zeros((3, 8))[:, 1::2]
    for offered in (part, pk.array(part), by_dlpack(part), offering(part, "__cuda_array_interface__")):
        launch(offered, pk.Cuda)
    pk.fence()
    stream = cupy.cuda.Stream(non_blocking=True)
    launch(part, pk.ExecutionSpaceInstance(pk.Cuda, stream))
    stream.synchronize()
    same(part.get(), 5 * POSITIONS)


@pytest.mark.gpu
def test_a_uvm_view_serves_both_sides() -> None:
    view = pk.View([3, 4], pk.double, pk.CudaUVMSpace)
    for space in (pk.Cuda, pk.OpenMP, pk.Cuda):
        launch(view, space)
    same(view, 3 * POSITIONS)
