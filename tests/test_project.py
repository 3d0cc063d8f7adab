"""The layers of src/, and the docs that must match the product."""

import re

from driver import ROOT, run

MAY_INCLUDE = {
    "support": set(),
    "probe": set(),
    "operations": set(),
    "debuginfo": {"support"},
    "parking": {"support", "probe"},
    "ring": {"support", "protocol"},
    "transport": {"support", "protocol", "parking"},
    "supervisor": {"support", "protocol", "ring", "parking", "transport"},
    "compiler": {"support"},
    "engine": {"support", "protocol", "ring", "debuginfo", "probe"},
    "dap": {"support", "protocol", "engine"},
    "cli": {"support", "protocol", "debuginfo", "engine", "dap"},
}


def test_a_layer_includes_only_those_below_it():
    files = [path for path in (ROOT / "src").rglob("*.[ch]pp")]
    assert len(files) > 100
    for path in files:
        layer = path.relative_to(ROOT / "src").parts[0]
        if layer != "python":
            text = path.read_text()
            assert set(re.findall(r'^#include "(\w+)/', text, re.M)) <= {layer, *MAY_INCLUDE[layer]}, path
            assert not re.search(r"#include <(nanobind/|Python\.h)", text), path


def test_the_command_reference_is_current():
    assert run("--command-reference").output == (ROOT / "docs/commands.md").read_text()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert set(re.findall(r"\]\(docs/(.*?)\)", readme)) == {
        page.name for page in (ROOT / "docs").glob("*.md")
    }
