"""Under a check, an autotuner's configurations are built at the same time."""

from driver import PROGRAMS, run
from meeting import meeting_place


def test_two_configurations_meet_and_none_is_built_twice(env, tmp_path):
    from triton import knobs

    env = env | {"PKDB_BUILD_JOBS": "2", "PKDB_CACHE_DIR": str(tmp_path / "cache")}
    env["TRITON_CACHE_DIR"] = str(tmp_path / "triton")
    env["TRITON_PTXAS_PATH"] = meeting_place(tmp_path, knobs.nvidia.ptxas.path, "*--gpu-name*")
    done = run("--batch", "--check", "bounds", PROGRAMS / "triton" / "tuned.py", "restored", env=env)
    assert done.status == 0 and done.output.endswith("not checked: nothing\n")
    assert (tmp_path / "builds").read_text() == "\n" * 4  # Each has its ordinary and its lean build.
