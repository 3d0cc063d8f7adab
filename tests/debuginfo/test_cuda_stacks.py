"""`pkdb lines` on what nvcc builds, and on files that are no use."""

import os
import re
import shutil
import struct

import pytest
from triton_tools import TESTS, lines, marked, places_by_nvdisasm, run, stacks_of

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
STUCK = TESTS / "programs/gpu/stuck_mbarrier.cu"
SEVERAL = TESTS / "programs/triton/several.cu"


def nvcc(output, *arguments):
    run("nvcc", "-O3", "-arch=sm_90", *arguments, "-o", output)
    return output


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    return nvcc(tmp_path_factory.mktemp("nvcc") / "several.cubin", "-lineinfo", "-cubin", SEVERAL)


def assert_agrees_with_nvdisasm(cubin):
    if not shutil.which("nvdisasm"):
        pytest.skip("nvdisasm is not installed")
    ours = [
        {at: [frame[1:] for frame in stack] for at, stack in kernel.items()}
        for kernel in stacks_of(lines(cubin).stdout)
    ]
    theirs = [
        {at: [(os.path.basename(path), line) for path, line in places] for at, places in section.items()}
        for section in places_by_nvdisasm("nvdisasm", cubin)
    ]
    assert len(ours) == len(theirs) > 2
    for section in theirs:
        assert section in ours


def test_each_kernel_of_a_cubin_agrees_with_nvdisasm(several):
    assert_agrees_with_nvdisasm(several)


def test_a_cubin_linked_from_two_agrees_with_nvdisasm(tmp_path):
    parts = [
        nvcc(tmp_path / f"{path.stem}.cubin", "-lineinfo", "-rdc=true", "-cubin", path)
        for path in (STUCK, SEVERAL)
    ]
    linked = nvcc(tmp_path / "linked.cubin", "-dlink", "-cubin", *parts)
    assert_agrees_with_nvdisasm(linked)
    assert "#0 stages::await_stage at" in lines(linked, "--kernel", "pipeline").stdout
    assert "#1 internal at" in lines(linked, "--kernel", "calling").stdout


@pytest.mark.parametrize("sections_too", [True, False])
def test_an_image_that_was_relocated_at_load(several, tmp_path, sections_too):
    image = bytearray(several.read_bytes())
    (table,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    # Of each section: type, flags, offset, size, info.
    sections = [struct.unpack_from("<4xIQ8xQQ4xI", image, table + 64 * i) for i in range(count)]
    bases = {i: 0x7F0000000000 - 0x10000 * i for i, section in enumerate(sections) if section[1] & 4}
    for index, base in bases.items():
        struct.pack_into("<Q", image, table + 64 * index + 16, base * sections_too)
    _, _, start, size, _ = next(section for section in sections if section[0] == 2)
    values = []
    for at in range(start, start + size, 24):
        index, value = struct.unpack_from("<HQ", image, at + 6)
        values.append(value + bases.get(index, 0))
        struct.pack_into("<Q", image, at + 8, values[-1])
    for _, _, start, size, target in (section for section in sections if section[0] == 4):
        for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", image[start : start + size]):
            if kind == 2:  # a 64-bit address
                struct.pack_into("<Q", image, sections[target][2] + offset, values[symbol] + addend)
    (tmp_path / "loaded.cubin").write_bytes(image)
    assert lines(tmp_path / "loaded.cubin").stdout == lines(several).stdout


def test_names_are_demangled(several):
    names = {
        tuple(frame[0] for frame in stack)
        for kernel in stacks_of(lines(several).stdout)
        for stack in kernel.values()
    }
    assert ("(anonymous namespace)::hidden", "internal", "scaled<__half, 3>") in names
    assert ("Scale::operator()", "scaled<float, 2>") in names
    assert ("(anonymous namespace)::hidden", "internal", "apart") in names


def test_the_cubins_inside_a_host_program(tmp_path):
    stacks = stacks_of(lines(nvcc(tmp_path / "program", "-lineinfo", STUCK)).stdout)
    levels = [
        ("stages::await_stage", "wait"),
        ("stages::consume<0>", "inner call"),
        ("pipeline", "outer call"),
    ]
    assert [(name, STUCK.name, marked(STUCK, marker)) for name, marker in levels] in stacks[0].values()


def test_a_compressed_fat_binary_says_how_to_unpack_it(tmp_path):
    fatbin = nvcc(tmp_path / "packed.fatbin", "-fatbin", "-Xfatbin=-compress-all", STUCK)
    assert "1 compressed cubin; `cuobjdump -xelf all`" in lines(fatbin, status=1).stderr


def test_without_line_information_there_is_still_a_name(tmp_path):
    done = lines(nvcc(tmp_path / "bare.cubin", "-cubin", STUCK), "16")
    assert done.stdout == "#0 pipeline (no line information)\n"
    assert "nvcc -lineinfo" in done.stderr


def test_an_offset_needs_one_kernel(several):
    assert "say which with --kernel" in lines(several, "0", status=1).stderr
    assert "scaled<float, 2>" in lines(several, "--kernel", "absent", status=1).stderr
    assert lines(several, "0", "--kernel", "scaled<float, 2>").stdout.startswith("#0 scaled<float, 2> at")
    assert "is outside calling" in lines(several, "0x100000", "--kernel=calling", status=1).stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:30], "is truncated"),
        (lambda data: data[: len(data) // 2], "is truncated"),
        (lambda data: b"print('hello')\n", "is not a cubin"),
        (lambda data: data.replace(b"\xfb\x0e\x0a\x00", b"\xfb\x00\x0a\x00"), "the line table"),
    ],
)
def test_a_damaged_cubin_gets_one_error(several, tmp_path, damage, message):
    (tmp_path / "bad.cubin").write_bytes(damage(several.read_bytes()))
    done = lines(tmp_path / "bad.cubin", status=1)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_ptx_file_past_the_limit_is_refused(several, tmp_path):
    with (tmp_path / "huge.ptx").open("wb") as file:
        file.truncate(1 << 30)
    assert "at most 256 MiB" in lines(several, "--ptx", tmp_path / "huge.ptx", status=1).stderr


@pytest.mark.parametrize("arguments", [[], ["a", "b"], ["a", "1", "2"], ["a", "--ptx"], ["--what", "a"]])
def test_wrong_usage(arguments):
    assert "usage: pkdb lines" in lines(*arguments, status=2).stderr


def test_each_copy_of_a_wait_loop_has_its_own_caller(tmp_path):
    if not shutil.which("nvdisasm"):
        pytest.skip("nvdisasm is not installed")
    source = TESTS / "programs/triton/two_waits.cu"
    cubin = nvcc(tmp_path / "two_waits.cubin", "-lineinfo", "-cubin", source)
    (stacks,) = stacks_of(lines(cubin).stdout)
    waits = re.findall(r"/\*(\w+)\*/.*TRYWAIT.*\+(0x\w+)\]", run("nvdisasm", "-c", cubin).stdout)
    assert len(waits) == 4
    for offset, barrier in waits:
        assert stacks[int(offset, 16)][-1] == ("two_waits", source.name, marked(source, barrier))
