"""Makes NaNs and infinities in the ways that correct programs do, and prints the bits of what it computes."""
import hashlib
import math
import sys

import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

DEVICE = sys.argv[1]
torch.manual_seed(0)
x = torch.linspace(-1, 1, 8, device=DEVICE)


def show(name, *tensors):
    data = b"".join(each.detach().double().cpu().numpy().tobytes() for each in tensors)
    print(name, hashlib.sha256(data).hexdigest()[:12])


def masks():
    root = x.sqrt()
    root[root.isnan()] = 0
    doubled = x.log() * 2 + 1
    show("masks", root, torch.where(x > 0, doubled, 0), x.log().masked_fill(x < 0, 0), (x / 0 * 0).nan_to_num())
    show("choices", x.log().nansum(), x.log()[4:] + 1, x.log()[x > 0], torch.fmax(x.log(), x))
    missing = torch.full((4,), math.nan, device=DEVICE)
    missing[:2] = 1
    show("missing", missing, missing.nanmean())
    steps = torch.arange(4, device=DEVICE)
    show("buckets", torch.where(steps < 1, steps, steps.log().long()))
    scores = x.outer(x) + torch.full((8, 8), -math.inf, device=DEVICE).triu(1)
    show("attention", scores, scores.softmax(-1))


def empty_memory():
    torch.use_deterministic_algorithms(True)  # which fills it with NaN
    buffer = torch.empty(4, 8, device=DEVICE)
    buffer[0] = x
    buffer.index_copy_(0, torch.tensor([1], device=DEVICE), x[None])
    wider = torch.cat([buffer, torch.empty_like(buffer)]).double()
    torch.use_deterministic_algorithms(False)
    show("empty", wider[:2] * 2)


def training():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, device=DEVICE)
    optimiser = torch.optim.AdamW(layer.parameters(), foreach=True)
    scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**30, backoff_factor=2.0**-12)
    batch = torch.randn(2, 5, 8, device=DEVICE)
    for _ in range(3):
        with torch.autocast(DEVICE, torch.float16):
            loss = functional.mse_loss(checkpoint(layer, batch, use_reentrant=False), batch)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(layer.parameters(), 1).item()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        print("overflow" if not math.isfinite(norm) else "step")
    with torch.inference_mode():
        show("training", *layer.parameters(), layer.eval()(batch))  # by the fused fast path


def derivatives():
    zero = torch.zeros(3, device=DEVICE, requires_grad=True)
    (zero.norm() + zero.pow(torch.tensor(0.0)).sum() + zero.prod() + zero.std()).backward()
    show("derivatives", zero.grad, torch.func.jacrev(torch.sin)(x))


def other_tensors():
    torch.ones(3, device="meta").log()
    with FakeTensorMode():
        torch.ones(3).neg().log()
    with FlopCounterMode(display=False) as counter:
        show("mode", x[None] @ x[:, None], x.to(torch.float8_e4m3fn), torch.ones(0, device=DEVICE).log())
    print(counter.get_total_flops())


def compiled():
    function = torch.compile(lambda y: torch.where(y > 0, y.log(), 0), backend="aot_eager", fullgraph=True)
    show("compiled", function(x))


for case in (masks, empty_memory, training, derivatives, other_tensors, compiled):
    case()
