import pytest


@pytest.fixture
def editor(tmp_path):
    for package in ("dap", "debugpy", "jsonschema"):
        pytest.importorskip(package, reason="the protocol's client and schema are in the `test` extra")
    from editor import Editor

    started = Editor(tmp_path, supportsProgressReporting=True)
    yield started
    print(*started.messages, sep="\n")  # shown if the test has failed
    started.close()
