"""`.pdbrc` and `.pkdbrc`."""

import pytest
from driver import run


@pytest.fixture
def program(tmp_path):
    (tmp_path / "empty.py").write_text("pass\n")
    return tmp_path / "empty.py"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_ends_will_do(program, end):
    lines = ["\N{BYTE ORDER MARK}# a comment", "", "  alias twice p 2 * %1", "twice 21", "p 'größe'"]
    (program.parent / ".pkdbrc").write_bytes(end.join(lines).encode())
    output = run(program, cwd=program.parent).output
    assert "42\n'größe'\n" in output and "***" not in output, output


def test_the_files_run_in_order_and_before_the_options(program, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    for number, file in enumerate(
        [home / ".pdbrc", tmp_path / ".pdbrc", home / ".pkdbrc", tmp_path / ".pkdbrc"]
    ):
        file.write_text(f"p {number}\n")
    assert "0\n1\n2\n3\n4\n" in run("-c", "p 4", program, cwd=tmp_path, env={"HOME": str(home)}).output
