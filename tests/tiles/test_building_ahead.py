"""Builds under a check: an autotuner's run at the same time, and Ctrl-C cancels one."""

import os

from driver import PROGRAMS, run, wait_until
from meeting import meeting_place


def test_two_configurations_meet_and_none_is_built_twice(env, tmp_path):
    from triton import knobs

    env = env | {"PKDB_BUILD_JOBS": "2", "PKDB_CACHE_DIR": str(tmp_path / "cache")}
    env["TRITON_CACHE_DIR"] = str(tmp_path / "triton")
    env["TRITON_PTXAS_PATH"] = meeting_place(tmp_path, knobs.nvidia.ptxas.path, "*--gpu-name*")
    done = run("--batch", "--check", "bounds", PROGRAMS / "triton" / "tuned.py", "restored", env=env)
    assert done.status == 0 and done.output.endswith("not checked: nothing\n")
    assert (tmp_path / "builds").read_text() == "\n" * 4  # Each has its ordinary and its lean build.


def test_ctrl_c_cancels_a_lean_build_and_continue_makes_it(start, env, tmp_path):
    from triton import knobs

    os.mkfifo(tmp_path / "never")
    ptxas = tmp_path / "ptxas"
    first = f'case "$PWD" in *triton-lean*) mkdir {tmp_path}/begun && cat {tmp_path}/never; esac 2>/dev/null'
    ptxas.write_text(f'#!/bin/sh\n{first}\nexec {knobs.nvidia.ptxas.path} "$@"\n')
    ptxas.chmod(0o755)
    env = env | {"PKDB_CACHE_DIR": str(tmp_path / "cache"), "TRITON_PTXAS_PATH": str(ptxas)}
    pkdb = start("--check", "bounds", PROGRAMS / "triton" / "tuned.py", "restored", env=env)
    pkdb.type("continue")
    wait_until((tmp_path / "begun").exists, "ptxas has begun")
    pkdb.interrupt()
    assert "Program interrupted" in pkdb.answer()
    pkdb.send("continue")
    assert pkdb.finish()[1].endswith("of 1 kernels; not checked: nothing\n")
