"""Runs the examples that Warp ships under pkdb, shortened by their own options.

    python benchmarks/warp_examples.py [NAME...]

Each runs plainly and under `--check bounds,nan`, and every array of every launch must have the same bits.
Then it stops in one kernel, where an expression works a variable out again with NumPy.
"""

import ctypes
import importlib.util
import re
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

NO_FILE = "--stage-path None --num-frames 1"
# The options; the start of the statement to stop at; the condition; what must be true there.
EXAMPLES = {
    "core.example_dem": (NO_FILE, "v[tid] = v_new", "tid == 999", "np.allclose(x_new, x[tid] + v_new * dt)"),
    "core.example_fdtd_3d": (
        "--headless --resolution 48 --num-steps 2",
        "timestep_counter[0] = timestep_counter[0] + 1",
        "timestep_counter[0] == 1",
        "timestep_counter.tolist() == [1]",
    ),
    "core.example_fluid": (
        "--headless --num-frames 1",
        "p1[i, j] = err",
        "i == 128 and j == 64",
        "np.isclose(err, p0[i - 1, j] + p0[i + 1, j] + p0[i, j - 1] + p0[i, j + 1] - div[i, j])",
    ),
    "core.example_graph_capture": (
        "--headless --num-frames 2",
        "z[i, j] += n",
        "i == 5 and j == 7",
        "np.allclose(p, frequency * np.array([x[j], y[i]]))",
    ),
    "core.example_raymarch": (
        "--headless --width 64 --height 32",
        "t = t + d",
        "tid == 700",
        "(x, y) == (60, 10) and np.isclose(np.linalg.norm(rd), 1) and sx == 1.75",
    ),
    "core.example_sample_mesh": (
        NO_FILE,
        "out_tri_areas[tri] = area",
        "tri == 3",
        "np.isclose(area, np.linalg.norm(np.cross(pt_1 - pt_0, pt_2 - pt_0)) / 2)",
    ),
    "core.example_sph": (
        NO_FILE,
        "rho += density_kernel",
        "tid == 9 and index != i",
        "np.allclose(distance, particle_x[i] - particle_x[index])",
    ),
    "core.example_wave": (NO_FILE, "hcurrent[tid] = h", "dist_sq < 9", "np.isclose(dist_sq, dx**2 + dy**2)"),
    "optim.example_implicit_projection": (
        "--headless --num-points 8 --steps 5 --stage-path None",
        "k1 = closest_point_rhs",
        "i == 2 and s == 3",
        "np.allclose(z[:2], traj[i, s])",
    ),
    "optim.example_quat_shape_align": (
        "",
        "out_q[c] = q",
        "c == 1",
        "np.allclose(q, res.q) and out_rmsd[c] > 0",
    ),
    "tile.example_tile_cholesky": (
        "--headless",
        "wp.tile_store(Y, y)",
        "True",
        "np.allclose(l @ l.T, A) and np.allclose(A @ y, X)",
    ),
    "tile.example_tile_matmul": (
        "--headless",
        "wp.tile_store(C, sum",
        "i == 1 and j == 2",
        "np.allclose(sum, (A @ B)[8:16, 8:12], rtol=1e-4)",
    ),
    "fem.example_diffusion": (
        "--headless --quiet --resolution 5",
        "return fem.scalar_type(domain)(val) * v(s)",
        "nor[0] != 0",
        "np.allclose(np.abs(nor), [1, 0]) and val == 5",
    ),
}


def digest_of_run(name):
    import warp as wp
    from warp._src import context

    digest, seen = 0, {}

    def allocate(allocator, size, plain=context.CpuDefaultAllocator.allocate):
        return ctypes.memset(plain(allocator, size), 0, size)  # so that `empty` gives the same twice

    def followed(plain):
        def call(*arguments, **options):
            nonlocal digest
            result = plain(*arguments, **options)
            lists = [each for each in (*arguments, *options.values()) if isinstance(each, list | tuple)]
            given = {id(each): each for items in lists for each in items if isinstance(each, wp.array)}
            seen.update(given if wp.get_device().is_capturing else {})
            for array in () if wp.get_device().is_capturing else (given or seen).values():
                digest = zlib.crc32(array.numpy().tobytes(), digest)
            return result

        return call

    context.CpuDefaultAllocator.allocate = allocate
    wp.launch, wp.launch_tiled, wp.capture_launch = map(
        followed, (wp.launch, wp.launch_tiled, wp.capture_launch)
    )
    wp.config.log_level, sys.argv[1:] = wp.LOG_WARNING, EXAMPLES[name][0].split()
    runpy.run_path(str(path_of(name)), run_name="__main__")
    print("digest", digest)


def path_of(name):
    return Path(importlib.util.find_spec("warp").origin).parent / "examples" / f"{name.replace('.', '/')}.py"


def output_of(name, *before, commands=""):
    command = [sys.executable, *map(str, before), __file__, "--run", name]
    done = subprocess.run(command, input=commands, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def report(name):
    _, statement, condition, truth = EXAMPLES[name]
    lines = path_of(name).read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.strip().startswith(statement))
    plain, checked = output_of(name), output_of(name, "-m", "pkdb", "--batch", "--check", "bounds,nan")
    commands = f"break {path_of(name)}:{line} if {condition}\ncontinue\np bool({truth})\nquit\n"
    stopped = output_of(name, "-m", "pkdb", commands=commands)
    digests = [re.findall(r"digest [1-9]\d*", each) for each in (plain, checked)]
    is_same, is_right = bool(digests[0]) and digests[0] == digests[1], f"bool({truth}) = True" in stopped
    verdict = re.findall(r"pkdb: checked .*", checked)
    print(f"{name}: same bits: {is_same}; right values: {is_right}; {''.join(verdict)}", flush=True)
    print(checked[-1500:] * (not is_same), stopped[-1500:] * (not is_right), sep="", end="", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        digest_of_run(sys.argv[2])
    else:
        for each in EXAMPLES:
            if not sys.argv[1:] or any(map(each.endswith, sys.argv[1:])):
                report(each)
