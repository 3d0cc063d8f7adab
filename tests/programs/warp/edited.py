"""For live code. A test edits a copy."""
import warp as wp

wp.config.log_level = wp.LOG_WARNING
SCALE = 2.0


@wp.struct
class State:
    x: wp.array[wp.vec2]
    shift: wp.vec2


@wp.func
def scaled(value: wp.vec2) -> wp.vec2:
    return SCALE * value


@wp.kernel
def advance(state: State):
    i = wp.tid()
    moved = state.x[i] + state.shift  # moved
    state.x[i] = scaled(moved)  # store
    moved = wp.vec2()  # end


@wp.kernel
def other(state: State):
    i = wp.tid()
    state.x[i] = scaled(state.x[i])


state = State()
state.x, state.shift = wp.ones(4, dtype=wp.vec2, device="cpu"), wp.vec2(1.0, 0.0)
for step in range(2):
    wp.launch(advance, 4, [state], device="cpu")  # launch
    print("step", step, state.x.numpy()[3].tolist())  # report
