import pytest
from driver import PROGRAMS, line_of, run

CHECKED = PROGRAMS / "warp" / "checked.py"
on_the_cpu = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


def at(marker):
    return f"checked.py:{line_of(CHECKED, marker)}"


def test_an_overrun_is_found_and_skipped(start, device):
    pkdb = start("--check", "bounds", CHECKED, "bounds", device)
    found = pkdb.send("continue")  # values[-1] has passed
    assert f"Bounds check failed at {at('overrun')}: values[4] is outside values (4 elements)" in found
    assert f"#1 difference at {at('difference')}\n#2 <module> at {at('launch')}" in pkdb.send("bt")
    pkdb.send("up")
    assert "= (3, 4.0)" in pkdb.send("p i, before")
    assert "out [-6.0, 3.0, 6.0, -4.0]" in pkdb.send("skip")


def test_the_first_nan_gradient_names_its_forward_line(device):
    result = run("--batch", "--check", "nan", CHECKED, "1.0", device)
    assert (
        f"NaN check failed at {at('root')}: the gradient of x became nan\n  roots.backward, " in result.output
    )
    assert result.status == 70 and f"gradient at {at('backward')}" in result.output


@on_the_cpu
def test_a_nan_counts_only_if_it_reaches_memory(device):
    result = run("--batch", "--check", "nan", CHECKED, "0.5", device)
    assert (
        f"NaN check failed at {at('root')}: root() returned nan\n  roots, iteration 1 of 2" in result.output
    )
    result = run("--batch", "--check", "nan", CHECKED, "2.0", device)
    assert result.status == 0 and "gradient [3.0, 1.5]" in result.output
    assert "checked 2 launches of 2 kernels; not checked: nothing" in result.output


def test_a_race_is_told_from_other_fields_of_a_struct(device):
    result = run("--batch", "--check", "race", CHECKED, "race", device)
    assert f"Race check failed at {at('last')}: last[0] is written by iteration " in result.output


@on_the_cpu
def test_an_unwritten_element(device):
    output = run("--batch", "--check", "init", CHECKED, "init", device).output
    assert f"values[-1] was never written\n  allocated at {at('allocated')}" in output


@on_the_cpu
def test_a_watchpoint_on_a_struct(start, device):
    pkdb = start(CHECKED, "race", device)
    pkdb.send(f"break {line_of(CHECKED, 'choose')}")
    pkdb.send("continue")
    pkdb.send("watch particles[1]")
    assert f"Watchpoint hit at {at('force')}" in pkdb.send("continue")
    hit = pkdb.send("continue")
    assert (
        f"hit at {at('component')}: particles[1] 0.0 -> 2.0" in hit and "it is particles.force[1, 1]" in hit
    )


@on_the_cpu
def test_a_recorded_launch_is_checked_with_its_new_arguments(device):
    result = run("--batch", "--check", "bounds", CHECKED, "recorded", device)
    assert result.status == 0 and "out [-4.0, 4.0, 4.0, 0.0]" in result.output
    assert "checked 1 launches of 1 kernels; not checked: nothing" in result.output


def test_a_graph_on_the_cpu_stops_and_is_checked(start):
    pkdb = start("--check", "bounds", CHECKED, "graph")
    pkdb.send(f"break {line_of(CHECKED, 'difference')} if i == 2 and $launch == 2")
    assert "difference, iteration 2 of 3" in pkdb.send("continue")
    assert f"#1 in_graph at {at('replay')}" in pkdb.send("bt")
    pkdb.send("before = 0")
    assert "out [-6.0, 3.0, 8.0, 0.0]" in pkdb.send("continue")
    assert "checked 2 launches of 1 kernels; not checked: nothing" in pkdb.finish()[1]


@pytest.mark.gpu
def test_a_cuda_graph_does_not_pass_for_checked():
    result = run("--batch", "--check", "bounds", CHECKED, "graph", "cuda")
    assert result.status == 69 and "difference (2 launches: it runs in a CUDA graph)" in result.output


def test_what_a_check_cannot_see_is_in_the_verdict():
    result = run("--batch", "--check", "bounds,race", PROGRAMS / "warp" / "values.py")
    assert result.status == 69 and "last [23.25, 22.0, -17.5]" in result.output
    assert "not checked: tiles (1 launch: it gives an array to tile_load, in which" in result.output
