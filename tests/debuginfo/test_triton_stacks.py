"""Stacks of kernels that real Triton compiles, against NVIDIA's disassembler and Python's own parser."""

import ast
import functools
import itertools
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from triton_tools import PKDB, TESTS, TRITONS, environment, lines, marked, places_by_nvdisasm, run, stacks_of

PROGRAMS = TESTS / "programs"
BUILD_ALL = PROGRAMS / "triton/build_all.py"
KERNELS = [
    "stuck_barrier",
    "bad_gather",
    "softmax",
    "tma_too_many_bytes",
    "out_of_phase",
    "spread",
    "product",
]
STUCK = [
    ("await_stage", "stuck_barrier.py", 10),
    ("consume", "stuck_barrier.py", 15),
    ("pipeline", "stuck_barrier.py", 23),
]


@dataclass
class Built:
    folder: Path
    env: dict[str, str]

    def stacks(self, name, kind="plain"):
        done = lines(self.folder / kind / f"{name}.cubin", env=self.env)
        assert done.stderr == ""
        (stacks,) = stacks_of(done.stdout)
        return stacks

    def disassembly(self, name, kind):
        return run(self.folder / kind / "nvdisasm", "-c", "-hex", self.folder / kind / f"{name}.cubin").stdout


@pytest.fixture(scope="module", params=TRITONS)
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    env = environment(folder, request.param)
    run(sys.executable, BUILD_ALL, folder / "plain", *KERNELS, "hang_at_exit", env=env)
    before = sorted((folder / "triton-cache").iterdir())
    run(*PKDB, "inline", BUILD_ALL, folder / "inline", *KERNELS, env=env)
    assert sorted((folder / "triton-cache").iterdir()) == before
    return Built(folder, env)


@functools.cache
def function_at(path, line):
    functions = (
        node for node in ast.walk(ast.parse(Path(path).read_bytes())) if isinstance(node, ast.FunctionDef)
    )
    return [node.name for node in functions if node.lineno <= line <= node.end_lineno][-1]


@pytest.mark.parametrize("name", KERNELS)
def test_every_address_agrees_with_nvdisasm(built, name):
    (places,) = places_by_nvdisasm(built.folder / "inline/nvdisasm", built.folder / f"inline/{name}.cubin")
    expected = {
        offset: [(function_at(path, line), os.path.basename(path), line) for path, line in levels]
        for offset, levels in places.items()
    }
    assert max(map(len, expected.values())) > 1
    ours = built.stacks(name)
    assert built.stacks(name, "inline") == ours
    assert ours.keys() == expected.keys()
    for _, run_of_one_line in itertools.groupby(ours, lambda offset: ours[offset][0]):
        first, *others = run_of_one_line
        assert ours[first] == expected[first]
        # nvdisasm speaks only when the innermost line changes, so it misses a change of caller alone.
        # test_each_wait_loop_has_its_own_caller checks those against the barrier that the code names.
        assert all(expected[offset] == expected[first] for offset in others)


@pytest.mark.parametrize("name", KERNELS)
def test_inline_records_change_no_machine_code(built, name):
    plain = built.disassembly(name, "plain")
    assert "EXIT" in plain
    assert built.disassembly(name, "inline") == plain


def wait_offset(built):
    waits = [line for line in built.disassembly("stuck_barrier", "plain").splitlines() if "TRYWAIT" in line]
    return "0x" + waits[-1].split("*")[1]


def backtrace(frames):
    return "".join(f"#{n} {function} at {file}:{line}\n" for n, (function, file, line) in enumerate(frames))


def test_an_offset_gives_a_backtrace(built):
    assert lines(built.folder / "plain/stuck_barrier.cubin", wait_offset(built)).stdout == backtrace(STUCK)


def test_each_wait_loop_has_its_own_caller(built):
    path = PROGRAMS / "gpu/out_of_phase.py"
    waits = re.findall(r"/\*(\w{4})\*/.*TRYWAIT.*\+(0x\w+)\]", built.disassembly("out_of_phase", "plain"))
    # The producer waits on `empty`, which is allocated before the consumer's `full`.
    loops = sorted(waits[-2:], key=lambda wait: int(wait[1], 16))
    for (offset, _), role in zip(loops, ("producer", "consumer"), strict=True):
        levels = [("acquire", "wait"), (role, role), ("hand_over", "fork")]
        expected = [(function, path.name, marked(path, marker)) for function, marker in levels]
        assert built.stacks("out_of_phase")[int(offset, 16)] == expected


def test_files_with_one_base_name_are_told_apart(built):
    folder = PROGRAMS / "triton"
    inner = [
        ("fetch", "util.py", marked(folder / "first/util.py", "first load")),
        ("relay", "util.py", marked(folder / "first/util.py", "first relay")),
    ]
    stacks = list(built.stacks("spread").values())
    assert [*inner, ("spread", "across_files.py", marked(folder / "across_files.py", "direct"))] in stacks
    assert {tuple(frame[0] for frame in stack) for stack in stacks if stack[:2] == inner} == {
        ("fetch", "relay", "spread"),
        ("fetch", "relay", "forward", "spread"),
    }
    assert [("stamp", "across_files.py", marked(folder / "across_files.py", "stamp"))] in stacks


@pytest.mark.parametrize("variable", ["TRITON_CACHE_DIR", "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR"])
def test_the_ptx_is_found_in_a_cache(built, tmp_path, variable):
    cubin = shutil.copy(built.folder / "plain/stuck_barrier.cubin", tmp_path)
    inside = {"TRITON_CACHE_DIR": "", "TRITON_HOME": ".triton/cache", "TORCHINDUCTOR_CACHE_DIR": "triton/0"}
    # This cache also has hang_at_exit's kernel, with the same name and code.
    shutil.copytree(built.folder / "triton-cache", tmp_path / "home" / inside[variable])
    env = environment(tmp_path) | {"TRITON_CACHE_DIR": "", variable: str(tmp_path / "home")}
    done = lines(cubin, wait_offset(built), env=env)
    assert (done.stdout, done.stderr) == (backtrace(STUCK), "")


def test_missing_ptx_is_reported(built, tmp_path):
    cubin = shutil.copy(built.folder / "plain/bad_gather.cubin", tmp_path)
    done = lines(cubin, env=environment(tmp_path))
    assert "#0 look_up at bad_gather.py:9" in done.stdout
    assert f"no PTX for gather in {tmp_path}, {tmp_path / 'triton-cache'}" in done.stderr
    given = lines(cubin, "--ptx", built.folder / "plain/bad_gather.ptx", env=environment(tmp_path))
    assert "#1 gather at bad_gather.py:16" in given.stdout
    assert given.stderr == ""


def test_a_source_with_an_awkward_path_and_then_none(built, tmp_path):
    source = tmp_path / "a 'b' é" / "my kernel.py"
    source.parent.mkdir()
    text = (TESTS.parent / "examples/stuck_barrier.py").read_text().replace("    ", "\t")
    source.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    env = environment(tmp_path) | {"PYTHONPATH": built.env["PYTHONPATH"]}
    run(sys.executable, BUILD_ALL, tmp_path / "plain", f"stuck_barrier={source}", env=env)
    run(*PKDB, "inline", BUILD_ALL, tmp_path / "inline", f"stuck_barrier={source}", env=env)
    frames = [(function, source.name, line) for function, _, line in STUCK]
    offset = wait_offset(built)
    assert lines(tmp_path / "plain/stuck_barrier.cubin", offset).stdout == backtrace(frames)

    source.rename(tmp_path / source.name)
    done = lines(tmp_path / "plain/stuck_barrier.cubin", offset)
    assert done.stdout == backtrace([("<inlined>", *frames[0][1:]), ("<inlined>", *frames[1][1:]), frames[2]])
    assert f"cannot read {source}" in done.stderr
    assert lines(tmp_path / "plain/stuck_barrier.cubin", offset, cwd=tmp_path, env=env).stdout == backtrace(
        frames
    )
    (tmp_path / "inline/stuck_barrier.ptx").unlink()
    alone = lines(tmp_path / "inline/stuck_barrier.cubin", offset, env=environment(tmp_path / "empty"))
    assert alone.stdout == backtrace(frames)
    assert "no PTX" not in alone.stderr


@pytest.mark.parametrize(
    ("other", "damage", "message"),
    [
        ("bad_gather", lambda text: text, "is not the PTX that"),
        ("hang_at_exit", lambda text: text, "is not the PTX that"),
        ("stuck_barrier", lambda text: text[: text.index("waitLoop")], "is truncated"),
        ("stuck_barrier", lambda text: text[: text.index("\t.file")], "is truncated"),
        ("stuck_barrier", lambda text: text.replace(".loc\t1 22", ".loc\t1 x"), "a number is missing"),
        ("stuck_barrier", lambda text: "", "is not PTX"),
    ],
)
def test_wrong_ptx_is_refused(built, tmp_path, other, damage, message):
    (tmp_path / "bad.ptx").write_text(damage((built.folder / f"plain/{other}.ptx").read_text()))
    done = lines(built.folder / "plain/stuck_barrier.cubin", f"--ptx={tmp_path / 'bad.ptx'}", status=1)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_enable_after_triton_has_compiled_the_plain_kernel(built, tmp_path):
    script = f"""
import os, sys
sys.path.insert(0, {str(TESTS)!r})
from kernel_programs import PROGRAMS, compile_program
own = os.environ["TRITON_CACHE_DIR"]
print("look_up" in repr(compile_program(PROGRAMS["bad_gather"]).asm["cubin"]))
import pkdb.inline
pkdb.inline.enable()
os.environ["TRITON_CACHE_DIR"] = own
print("look_up" in repr(compile_program(PROGRAMS["bad_gather"]).asm["cubin"]))
"""
    env = environment(tmp_path) | {"PYTHONPATH": built.env["PYTHONPATH"]}
    assert run(sys.executable, "-c", script, env=env).stdout == "False\nTrue\n"
