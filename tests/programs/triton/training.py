"""Three steps of training, with a norm whose forward and backward are Triton kernels."""
import torch
import triton
import triton.language as tl


@triton.jit
def norm_forward(X, W, Y, N: tl.constexpr):
    row = tl.program_id(0)
    x = tl.load(X + row * N + tl.arange(0, N))
    y = x * tl.rsqrt(tl.sum(x * x) / N) * tl.load(W + tl.arange(0, N))
    tl.store(Y + row * N + tl.arange(0, N), y)  # forward


@triton.jit
def norm_backward(DY, W, DX, N: tl.constexpr):
    row = tl.program_id(0)
    dx = tl.load(DY + row * N + tl.arange(0, N)) * tl.load(W + tl.arange(0, N))
    tl.store(DX + row * N + tl.arange(0, N), dx)  # backward


class Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, weight):
        out = torch.empty_like(hidden)
        norm_forward[(len(hidden),)](hidden, weight, out, hidden.shape[1])
        ctx.save_for_backward(hidden, weight)
        return out

    @staticmethod
    def backward(ctx, incoming):
        incoming, outgoing = incoming.contiguous(), torch.empty_like(incoming)
        norm_backward[(len(incoming),)](incoming, ctx.saved_tensors[1], outgoing, incoming.shape[1])
        return outgoing, None


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.head = torch.nn.Linear(64, 64), torch.nn.Linear(64, 4)
        self.weight = torch.nn.Parameter(torch.rand(64))

    def forward(self, given):
        return self.head(Normalise.apply(self.first(given), self.weight))


def reference(given):
    return given * torch.rsqrt(given.pow(2).mean(-1, keepdim=True)) * model.weight


def spin(given):
    while True:
        given = given + 1


torch.manual_seed(0)
model = Model().cuda()
opt = torch.optim.SGD(model.parameters(), lr=0.1)
pinned = torch.arange(4).pin_memory()
for step in range(3):
    batch = torch.randn(512, 64, device="cuda")
    loss = model(batch).square().mean()  # step
    loss.backward()
    opt.step()
    opt.zero_grad()
print("loss", loss.item(), batch.sum().item())
