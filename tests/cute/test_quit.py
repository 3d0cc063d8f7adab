"""`quit` at a stop in a CuTe DSL kernel unwinds the program."""

from driver import EXAMPLES, run

EXAMPLE = EXAMPLES / "cute" / "prefix_sum.py"


def test_quit_unwinds(device, tmp_path):
    script = tmp_path / "logged.py"
    script.write_text(
        f"import runpy, sys\nsys.path.insert(0, {str(EXAMPLE.parent)!r})\nlog = open('log', 'w')\n"
        f"try:\n    runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')\n    log.write('went on ')\n"
        "finally:\n    log.write('unwound')\n"
    )
    done = run(script, commands=[f"break {EXAMPLE}:18", "continue", "quit"], env=device, cwd=tmp_path)
    assert "CUDA kernel breakpoint hit" in done.output and "Traceback" not in done.output
    assert (done.status, (tmp_path / "log").read_text()) == (0, "unwound")
