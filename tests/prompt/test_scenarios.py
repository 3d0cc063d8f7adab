import re

import pytest
from driver import line_of
from prompt.scenarios import ENDED, HOST, KERNEL, SCENARIOS, Not

# No generated name, file or frame may ever show.
GENERATED = re.compile(r"pkdb_|pk_f|py\d+_|\.[ch]pp\b|operator\(\)|Kokkos::|Internal error")


def play(scenario, backend, start, terminal):
    allowed = {"", backend.runtime, "gpu" if backend.on_gpu else "cpu"}
    if scenario.only not in allowed:
        pytest.skip(scenario.why)

    def fill(text):
        def value(match):
            return backend.space if match[1] == "space" else str(line_of(scenario.program, match[1]))

        return re.sub(r"\{([a-z-]+)\}", value, text)

    prompts = {HOST: "(pkdb) ", KERNEL: backend.prompt, ENDED: None}
    pkdb = start(
        *backend.options, scenario.program, *scenario.arguments, *backend.arguments, terminal=terminal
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
        assert command.startswith("send") or not GENERATED.search(answer), command
    assert pkdb.finish()[0] == 0


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_through_pipes(scenario, backend, start):
    play(scenario, backend, start, terminal=False)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_on_a_terminal(scenario, backend, start):
    if (backend.runtime == "stock" or backend.on_gpu) and scenario is not SCENARIOS[0]:
        pytest.skip("the terminal is the same on every back end")
    play(scenario, backend, start, terminal=True)
