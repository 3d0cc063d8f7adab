"""Seeded random kernels give, bit for bit, what a reference in plain Python gives."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pkdb.kokkos as pk
import pytest
from embedded.programs import load
from embedded.random_kernels import PARAMETERS, REFERENCE_GLOBALS, Generator, Undefined

FUNCTIONS = 25  # in one compile
INPUTS = 24
SEEDS = range(int(os.environ.get("PKDB_TEST_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
def test_against_the_reference(seed: int, tmp_path: Path) -> None:
    generator, random = Generator(seed), np.random.default_rng(seed)
    kernels, references = zip(*(generator.function(f"f{n}") for n in range(FUNCTIONS)), strict=True)
    inputs = {name: (random.normal(size=INPUTS) * 40) for name in PARAMETERS}
    inputs["b"] *= random.choice([1, 1, 1e9], INPUTS)
    inputs["c"] = abs(inputs["c"])
    inputs = {name: values.astype(PARAMETERS[name]) for name, values in inputs.items()}

    reference = dict(REFERENCE_GLOBALS)
    exec("".join(references), reference)
    expected = np.full((FUNCTIONS, INPUTS), np.nan)
    for n, i in np.ndindex(expected.shape):
        with contextlib.suppress(Undefined):
            expected[n, i] = reference[f"f{n}"](*(values[i].item() for values in inputs.values()))
    defined = ~np.isnan(expected)
    assert defined.mean() > 0.25

    passed = ", ".join(f"{name}[i]" for name in PARAMETERS)
    workunit = f"@pk.workunit\ndef run(i, out, defined, {', '.join(PARAMETERS)}):\n" + "".join(
        f"    if defined[{n}][i]: out[{n}][i] = f{n}({passed})\n" for n in range(FUNCTIONS)
    )
    out = np.full_like(expected, np.nan)
    run = load(tmp_path / "random_functions.py", "".join(kernels) + workunit)["run"]
    pk.parallel_for(INPUTS, run, out=out, defined=defined, **inputs)
    for n, text in enumerate(kernels):
        np.testing.assert_array_equal(out[n], expected[n], err_msg=text)
