"""Runs one check on any execution space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pkdb.kokkos as pk


@dataclass
class Machine:
    space: pk.ExecutionSpace

    @property
    def team_size(self) -> int:
        """Odd, so that nothing can rely on a power of two."""
        return 1 if self.space is pk.Serial else 3

    def view(self, values: Any, dtype: Any = None, **options: Any) -> pk.View:
        values = np.asarray(values, dtype)
        view = pk.View(values.shape, values.dtype, pk.get_default_memory_space(self.space), **options)
        view[...] = values
        return view

    def zeros(self, *shape: int, dtype: Any = np.float64, **options: Any) -> pk.View:
        return self.view(np.zeros(shape, dtype), **options)

    def range(self, end: int, begin: int = 0) -> pk.RangePolicy:
        return pk.RangePolicy(self.space, begin, end)


def same(view: Any, expected: Any) -> None:
    np.testing.assert_array_equal(np.array(view), expected)
