import re
import shutil

import pytest
from backends import BACKENDS
from driver import NO_DEBUGGER, line_of
from prompt.scenarios import ENDED, HOST, KERNEL, SCENARIOS, Not

# No generated name, file or frame may ever show.
GENERATED = re.compile(r"pkdb_|pk_f|py\d+_|\.[ch]pp\b|operator\(\)|Kokkos::|Internal error")


def play(scenario, backend, start, **how):
    def fill(text):
        def value(match):
            return backend.space if match[1] == "space" else str(line_of(scenario.program, match[1]))

        return re.sub(r"\{([a-z-]+)\}", value, text)

    prompts = {HOST: "(pkdb) ", KERNEL: backend.prompt, ENDED: None}
    pkdb = start(
        *backend.options,
        scenario.program,
        *scenario.arguments,
        *backend.arguments,
        env=NO_DEBUGGER,
        **how,
    )
    for command, *expectations in scenario.steps:
        answer = pkdb.send(fill(command))
        for expected in expectations:
            if isinstance(expected, str):
                assert fill(expected) in answer, command
            elif isinstance(expected, Not):
                assert expected.text not in answer, command
            else:
                assert pkdb.prompt == prompts[expected], command
        if not any(isinstance(each, str) and "***" in each for each in expectations) and "Error" not in str(
            expectations
        ):
            assert "*** " not in answer or "unharmed" in answer, command
        assert not GENERATED.search(answer), command
    assert pkdb.finish()[0] == 0


def cases(wanted):
    return [
        backend.case(scenario, id=scenario.name)
        for scenario in SCENARIOS
        for backend in BACKENDS
        if scenario.only in ("", backend.runtime, "gpu" if backend.on_gpu else "cpu")
        and wanted(scenario, backend)
    ]


@pytest.mark.parametrize(("backend", "scenario"), cases(lambda *_: True))
def test_through_pipes_and_under_strace(scenario, backend, start, tmp_path):
    """A process has one tracer at most, so no debugger could attach."""
    strace, calls = shutil.which("strace") or pytest.skip("strace is not installed"), tmp_path / "calls"
    play(scenario, backend, start, through=[strace, "-f", "--seccomp-bpf", "-e", "trace=ptrace", "-o", calls])
    assert "ptrace(" not in calls.read_text()


# The terminal is the same on every back end, so the others have one scenario each.
@pytest.mark.parametrize(
    ("backend", "scenario"),
    cases(lambda scenario, backend: backend is BACKENDS[0] or scenario is SCENARIOS[0]),
)
def test_on_a_terminal(scenario, backend, start):
    play(scenario, backend, start, terminal=True)
