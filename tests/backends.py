"""The runtimes and devices on which PyKokkos programs are tested."""

from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Backend:
    runtime: str
    space: str  # as a stop names it

    @property
    def on_gpu(self):
        return self.space == "CUDA"

    @property
    def prompt(self):
        return "(pkdb-cuda) " if self.on_gpu else "(pkdb-omp) "

    @property
    def options(self):
        return ("--runtime", self.runtime)

    @property
    def arguments(self):
        """What a test program takes to choose its space."""
        return ("cuda",) if self.on_gpu else ()

    def case(self, *more, id=None):
        """A parameter set that starts with this back end, and is skipped where that is missing."""
        marks = [pytest.mark.stock] * (self.runtime == "stock") + [pytest.mark.gpu] * self.on_gpu
        name = "-".join(filter(None, [self.runtime, self.space.lower(), id]))
        return pytest.param(self, *more, id=name, marks=marks)


BACKENDS = [Backend(runtime, space) for space in ("OpenMP", "CUDA") for runtime in ("embedded", "stock")]


def only_on(**wanted):
    """Limits a test's `backend` to those with these attributes, as in `only_on(runtime="embedded")`."""
    chosen = [each for each in BACKENDS if all(getattr(each, key) == value for key, value in wanted.items())]
    return pytest.mark.parametrize("backend", [each.case() for each in chosen])
