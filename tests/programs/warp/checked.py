"""A kernel with each kind of mistake. The first argument chooses."""
import sys

import warp as wp
from place import device


@wp.struct
class Particle:
    position: wp.vec3
    force: wp.vec3


@wp.func
def neighbour(values: wp.array[float], at: int) -> float:
    return values[at + 1]  # overrun


@wp.kernel
def difference(values: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    before = values[i - 1]
    out[i] = neighbour(values, i) - before  # difference


@wp.func
def root(x: float) -> float:
    return wp.sqrt(x)  # root


@wp.kernel
def roots(x: wp.array[float], y: wp.array[wp.vec2], loss: wp.array[float]):
    i = wp.tid()
    masked = wp.log(-x[i] - 1.0)
    shifted = x[i] - 1.0
    value = root(shifted)  # value
    y[i] = wp.vec2(wp.where(x[i] < -5.0, masked, 0.0), value)  # pair
    wp.atomic_add(loss, 0, value * shifted)  # loss


@wp.kernel
def push(particles: wp.array[Particle], last: wp.array[int]):
    i = wp.tid()
    particles[i].force = particles[3 - i].position  # force
    particles[i].force[1] += 2.0  # component
    last[0] = i  # last


def floats(*numbers):
    return wp.array(numbers, dtype=float, device=device, requires_grad=True)


def in_graph():
    with wp.ScopedCapture(device) as capture:
        wp.launch(difference, 3, [values, out], device=device)
    for _ in range(2):
        wp.capture_launch(capture.graph)  # replay


def gradient(x):
    loss = floats(0.0)
    with wp.Tape() as tape:
        wp.launch(roots, 2, [x, wp.zeros(2, dtype=wp.vec2, device=device), loss], device=device)
    tape.backward(loss)  # backward
    print("gradient", x.grad.numpy().tolist())


which = sys.argv[1]
values, out = floats(1.0, 2.0, 4.0, 8.0, 16.0)[:4], wp.zeros(4, device=device)
particles, last = wp.zeros(4, dtype=Particle, device=device), wp.zeros(1, dtype=int, device=device)
if which == "bounds":  # choose
    wp.launch(difference, 4, [values, out], device=device)  # launch
elif which == "graph":
    in_graph()
elif which == "recorded":
    command = wp.launch(difference, 3, [values, out], device=device, record_cmd=True)
    command.set_param_by_name("values", floats(3.0, 5.0, 7.0, 9.0))
    command.launch()
elif which == "init":
    values = wp.empty(4, device=device)  # allocated
    wp.copy(values, floats(1.0, 2.0, 4.0), count=3)
    wp.launch(difference, 2, [values, out], device=device)
elif which == "race":
    wp.launch(push, 4, [particles, last], device=device)
else:
    gradient(floats(5.0, float(which)))
print("out", out.numpy().tolist())
