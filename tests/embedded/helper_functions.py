"""Functions for a kernel in another module, under another import alias."""

from pkdb import kokkos


@kokkos.function
def square(x: float) -> float:
    return x * x


@kokkos.function
def factorial(n: int) -> int:
    if n < 2:
        return 1
    return n * factorial(n - 1)
