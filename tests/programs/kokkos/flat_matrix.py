"""y^T A x with no annotations, random data and a flat matrix. Argument: perhaps `cuda`."""
import pykokkos as pk
from place import space, xp


@pk.workunit
def yAx(j, acc, cols, y_view, x_view, A_view):
    temp2: float = 0  # start
    for i in range(cols):
        temp2 += A_view[j * cols + i] * x_view[i]
    acc += y_view[j] * temp2  # end


rows, cols = 512, 64
y, x, A = xp.random.rand(rows), xp.random.rand(cols), xp.random.rand(rows * cols)
result = pk.parallel_reduce(pk.RangePolicy(space, 0, rows), yAx, cols=cols, y_view=y, x_view=x, A_view=A)
print("right", abs(result - float(y @ A.reshape(rows, cols) @ x)) < 1e-6)
