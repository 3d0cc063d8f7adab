"""Damaged MI and damaged messages never crash their readers."""

import fuzzing
from driver import ROOT


def test_mi_lines_and_messages(tmp_path):
    recorded = (ROOT / "tests/recordings/yax_cuda.mi").read_text().splitlines()
    lines = {line[2:] for line in recorded if line.startswith("< ") and 60 < len(line) < 1500}
    lines = [
        *sorted(lines)[::8],
        '{"type": "hit", "met": [1, 2.5e3], "failed": [{"error": "\\u00e9"}], "x": null}',
    ]
    samples = [tmp_path / f"sample{number}" for number in range(len(lines))]
    for sample, line in zip(samples, lines, strict=True):
        sample.write_text(line + "\n")
    assert min(fuzzing.fuzz("links", samples, 3000, tmp_path)) > 10
