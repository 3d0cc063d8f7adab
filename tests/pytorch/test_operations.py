"""The `nan` and `inf` checks of PyTorch's own operations, and with them the findings of host code."""

import json
import re
import sys

import pytest
from driver import PROGRAMS, line_of, run, run_command

NANS, CORRECT = PROGRAMS / "pytorch" / "nans.py", PROGRAMS / "pytorch" / "correct.py"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def at(marker):
    return f"nans.py:{line_of(NANS, marker)}"


# By case: the producer's marker, what the headline says of it, and what else the finding must say.
FINDINGS = {
    "read": ("log", "aten.log returned nan", f"The host has read it at {at('item')}."),
    "in_a_module": ("in a module", "aten.sqrt returned nan", "Module: layers.1 (Root in Net)"),
    "in_backward": (
        "derivative",
        "aten.mul returned nan in PowBackward0",
        f"backward pass that began at {at('backward')}, for the forward operation at {at('derivative')}.",
        "Module: layers.1 (Length in Net)",
        f"It has been written to a parameter at {at('step')}.",
    ),
    "in_own_backward": (
        "own derivative",
        "aten.sqrt returned nan in OwnBackward",
        f"for the forward operation at {at('apply')}.",
    ),
    "revived": ("revived", "aten.sqrt returned nan", f"It was masked at {at('mask')}, but SqrtBackward0"),
    "only_counted": ("counted", "aten.acos returned nan", "no operation had masked it"),
    "after_a_masked_one": ("second", "aten.rsqrt returned nan"),
    "from_data": ("data", "aten.mul returned nan", "Its input held a NaN already"),
    "in_inference": ("in place", "aten.log1p_ returned nan"),
    "in_a_checkpoint": ("checkpoint", "aten.pow returned nan"),
    "under_vmap": ("vmap", "aten.asin returned nan"),
    "complex_numbers": ("complex", "aten.div returned nan"),
    "in_a_thread": ("thread", "aten.acosh returned nan"),
    "left_over": ("left", "aten.log10 returned nan", "when the program ended"),
}


@pytest.mark.parametrize("device", DEVICES)
def test_each_first_producer_is_named_once(with_torch, tmp_path, device):
    report = tmp_path / "report.json"
    options = "--check", "nan", "--report", report
    result = run(
        *options, NANS, device, "overflow", *FINDINGS, "read", commands=["continue"] * 20, env=with_torch
    )
    written = json.loads(report.read_text())
    assert [each["headline"] for each in written["diagnoses"]] == [
        f"NaN check failed at {at(marker)}: {detail}" for marker, detail, *_ in FINDINGS.values()
    ], result.output
    for entry, (marker, _, *notes) in zip(written["diagnoses"], FINDINGS.values(), strict=True):
        assert (entry["kind"], entry["reason"], entry["space"]) == ("check", "nan", device.upper())
        assert entry["groups"][0]["stack"][0]["line"] == line_of(NANS, marker)
        assert all(note in entry["text"] and note in result.output for note in notes), entry["text"]
    assert (written["verdict"]["findings"], written["verdict"]["findings_without_stop"]) == (len(FINDINGS), 1)


@pytest.mark.parametrize("device", DEVICES)
def test_correct_programs_pass_and_keep_their_bits(with_torch, device):
    alone = run_command([sys.executable, CORRECT, device], env=with_torch)
    assert alone.status == 0 and "overflow\n" in alone.output and "step\n" in alone.output
    checked = run("--batch", "--check", "nan,inf", CORRECT, device, env=with_torch)
    *printed, verdict = (line for line in checked.output.splitlines() if not line.startswith("Building"))
    assert (checked.status, printed) == (0, alone.output.splitlines())
    assert re.fullmatch(r"pkdb: .*; not checked: nothing; .*checked \d{3} .*PyTorch's.*", verdict)


def test_a_batch_run_ends_at_the_finding(with_torch):
    result = run("--batch", "--check", "inf in torch", NANS, "cpu", "overflow", "read", env=with_torch)
    assert f"Inf check failed at {at('overflow')}: aten.to returned inf\n" in result.output
    assert f"#0 overflow at {at('overflow')}\n" in result.output
    assert result.status == 70 and "unwound" in result.output and "loss" not in result.output


def test_a_check_can_be_set_at_a_stop_and_passes_over_the_prompts_own_work(start, with_torch):
    pkdb = start(NANS, "cpu", "read", "only_counted", env=with_torch)
    pkdb.send(f"tbreak {line_of(NANS, 'log')}")
    pkdb.send("continue")
    pkdb.send("set check nan")
    assert pkdb.send("p signed().sqrt().sum().item()").endswith("nan\n")
    stop = pkdb.send("continue")
    assert stop.startswith(f"NaN check failed at {at('log')}: aten.log returned nan\n")
    assert f"nans.py({line_of(NANS, 'item')})read()" in stop
    assert pkdb.send("p loss.shape") == "torch.Size([])\n"
    pkdb.send("set check off")
    assert "NaN check" not in pkdb.send("continue")


def test_without_a_compiler_the_verdict_has_a_gap(with_torch):
    result = run("--batch", "--check", "nan", NANS, "cpu", "read", env=with_torch | {"CXX": "/no/such/c++"})
    assert result.status == 69
    assert (
        "not checked: whatever PyTorch's operations compute (their check needs a C++ compiler"
        in result.output
    )


def test_the_rank_that_has_a_finding_is_named(with_torch, mpirun, tmp_path):
    program = tmp_path / "ranks.py"
    program.write_text(
        "import os, torch\ntorch.tensor(0.5 - int(os.environ['OMPI_COMM_WORLD_RANK'])).log().item()\n"
    )
    result = run(*mpirun(2), "--batch", "--check", "nan", program, env=with_torch)
    assert "[1] NaN check failed at ranks.py:2: aten.log returned nan\n" in result.output
    assert result.status == 70 and "[0] NaN" not in result.output
