"""PyTorch and CuPy at a kernel stop are the real ones, and take the kernel's values."""

import subprocess
import sys

import pytest
from driver import PROGRAMS, line_of

AMONG_TENSORS = PROGRAMS / "kokkos" / "with_tensors.py"
TRAINING = PROGRAMS / "triton" / "training.py"


def assert_as_at_host(pkdb, expressions):
    """`continue` leads from the host prompt into the kernel."""
    at_host = [pkdb.send(f"!print(repr(({each})))") for each in expressions]
    pkdb.send("continue")
    assert pkdb.prompt != "(pkdb) "
    assert [pkdb.send(f"!print(repr(({each})))") for each in expressions] == at_host
    assert not any(each.startswith("***") for each in at_host)


def before_launch(start, *arguments, env=None):
    commands = [
        f"break {line_of(AMONG_TENSORS, 'launch')}",
        f"tbreak {line_of(AMONG_TENSORS, 'kernel')}",
        "run",
    ]
    options = [part for each in commands for part in ("-c", each)]
    return start(
        "--runtime",
        "embedded",
        *options,
        AMONG_TENSORS,
        *arguments,
        env={"OMP_NUM_THREADS": "1", **(env or {})},
    )


def test_pytorch_on_the_cpu(start, with_torch):
    pkdb = before_launch(start, env=with_torch)
    expressions = ["data.var(dim=-1)", "data.T.stride(), data.device", "layer, layer.weight", "layer(data)"]
    assert_as_at_host(pkdb, [*expressions, "reference(data).dtype is xp.float64", "data.data_ptr()"])
    mixed = "xp.allclose(v[1], data[1]), (v - data).abs().max().item(), xp.equal(xp.relu(v), data)"
    assert pkdb.send(f"!{mixed}") == "(True, 0.0, True)\n"
    assert "only at the host prompt" in pkdb.send("print xp.cuda.memory_allocated()")
    assert pkdb.send("before = data.clone(); data[0, 1] = 100; before += 1") == ""
    assert "cannot change the host's data" in pkdb.send("data.zero_()")
    assert pkdb.send("!(before - v)[0].tolist(), xp.equal(layer(before - 1)[1], layer(data)[1])") == (
        "([1.0, -98.0, 1.0, 1.0], True)\n"
    )
    assert pkdb.send("!type(before) is xp.Tensor, reference(before).dtype is xp.float64") == "(True, True)\n"
    assert "total 177.0" in pkdb.send("continue")


@pytest.mark.gpu
def test_cupy(start):
    pkdb = before_launch(start, "cuda")
    expressions = [
        "data",
        "data.T.strides, data.device.id",
        "data.var(axis=1)",
        "reference(data)[1].tolist()",
    ]
    assert_as_at_host(pkdb, [*expressions, "type(data * 2) is xp.ndarray", "data.data.ptr", "[offset]"])
    assert pkdb.send("!bool(xp.allclose(v, data)), float(abs(v - data).max()), device_sum(data)") == (
        "(True, 0.0, 66.0)\n"
    )
    assert pkdb.send("print data[1]") == "data[1] = array([4., 5., 6., 7.])\n  (type: ndarray)\n"
    assert pkdb.send("data[0, 1] = data.max() + 89") == ""
    assert "total 177.0" in pkdb.send("continue")


@pytest.fixture(scope="module")
def plain_loss():
    return subprocess.run([sys.executable, TRAINING], capture_output=True, text=True, check=True).stdout


@pytest.mark.gpu
def test_in_a_forward_kernel(start, plain_loss):
    pkdb = start("-c", f"tbreak {line_of(TRAINING, 'step')} if step == 1", "-c", "run", TRAINING)
    pkdb.send(f"tbreak {line_of(TRAINING, 'forward')} if row == 100")
    expressions = [
        *(
            "model.head.weight",
            "opt.param_groups[0]",
            "batch",
            "batch.stride(), batch.device, batch.data_ptr()",
        ),
        *(
            "batch.bfloat16().float().abs().max()",
            "batch.var(dim=-1)[:3]",
            "reference(batch)[0, :4].tolist()",
        ),
        *(
            "model(batch).sum().item()",
            "type(batch * 2) is torch.Tensor",
            "batch.half().dtype is torch.half",
        ),
        *("torch.ones(2, device='cuda')", "pinned.tolist()", "bool((batch > 0).any())"),
    ]
    assert_as_at_host(pkdb, expressions)
    assert pkdb.send(
        "!torch.allclose(y, reference(hidden)[row], atol=1e-5), (x - hidden[row]).any().item()"
    ) == ("(True, False)\n")
    assert "grad_fn=<AddmmBackward0>" in pkdb.send("print hidden")
    assert "AttributeError" in pkdb.send("print model.haed")
    assert pkdb.send("kept = hidden.clone()") == ""
    assert pkdb.send("!torch.equal(kept, hidden)") == "True\n"
    assert plain_loss in pkdb.send("continue")


@pytest.mark.gpu
def test_in_a_backward_kernel_with_expressions_that_fail(start, plain_loss):
    pkdb = start(
        "-c", f"break {line_of(TRAINING, 'backward')} if step == 2 and row == 7", "-c", "run", TRAINING
    )
    compared = "!torch.allclose(dx, incoming[row] * ctx.saved_tensors[1]), step"
    assert pkdb.send(compared) == "(True, 2)\n"
    assert "the program is unharmed" in pkdb.send("print batch[torch.full((1,), 10**6, device='cuda')]")
    pkdb.send("print (lambda t: t.clone().zero_())(batch), torch.zero_(batch)")
    pkdb.type("print spin(batch)")
    pkdb.interrupt_until_answered()
    assert pkdb.send(compared) == "(True, 2)\n"
    assert plain_loss in pkdb.send("continue")
