"""The line that ends a checked run, and the status that goes with it."""

import json

from driver import EXAMPLES, NO_DEBUGGER, run

VARIANTS = EXAMPLES / "variants.py"


def check(checks, *more, program=VARIANTS, **options):
    done = run("--runtime", "embedded", "--batch", "--check", checks, *more, program, **options)
    return done.status, done.output.splitlines()[-1]


def test_a_clean_run_passes_and_its_report_says_the_same(tmp_path):
    status, line = check("bounds,nan", "--report", tmp_path / "report.json")
    assert (status, line) == (0, "pkdb: checked 2 launches of 1 kernels; not checked: nothing")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format_version"], report["diagnoses"]) == (1, [])
    assert report["verdict"] == {
        "text": line,
        "complete": True,
        "checked": {"scale": 2},
        "not_checked": [],
        "findings": 0,
        "findings_without_stop": 0,
        "operations": 0,
    }


def test_a_run_without_checks_has_no_such_line():
    assert run("--runtime", "embedded", "--batch", VARIANTS).output == "sums 2000.0 2000.0\n"


def test_a_misspelt_kernel_does_not_pass_for_a_clean_one():
    status, line = check("nan in scale,scael")
    assert status == 69 and "not checked: scael (no kernel named scael was launched)" in line
    assert check("nan in scale")[0] == 0


def test_a_program_without_kernels_does_not_pass_but_keeps_a_failing_status(tmp_path):
    program = tmp_path / "plain.py"
    program.write_text("")
    status, line = check("nan", program=program)
    assert status == 69 and line.startswith("pkdb: checked 0 launches of 0 kernels; not checked: everything")
    program.write_text("import os\nos._exit(3)\n")
    assert check("nan", program=program) == (3, line)


def test_a_check_needs_no_native_debugger():
    assert check("bounds", env=NO_DEBUGGER)[0] == 0
    assert check("bounds", program=EXAMPLES / "bugs" / "off_by_one.py", env=NO_DEBUGGER)[0] == 70


def test_a_kernel_whose_checked_variant_cannot_be_built_does_not_pass(tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-fwrapv*) exit 1;; esac\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    status, line = check("bounds", env={"CXX": str(compiler), "PKDB_CACHE_DIR": str(tmp_path / "cache")})
    assert status == 69
    assert line.startswith("pkdb: checked 0 launches of 0 kernels; not checked: scale (2 launches: ")


def test_what_runs_after_detach_is_not_checked():
    status, line = check("bounds", "-c", "tbreak 28", "-c", "continue", "-c", "detach")
    assert status == 69
    assert line == "pkdb: checked 1 launches of 1 kernels; not checked: whatever ran after detach"


def test_a_finding_ends_with_the_line_too():
    status, line = check("bounds", program=EXAMPLES / "bugs" / "off_by_one.py")
    assert (status, line) == (70, "pkdb: checked 1 launches of 1 kernels; not checked: nothing")
