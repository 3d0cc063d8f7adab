"""A Triton kernel in a Function's backward, which autograd runs on a thread of its own."""
import torch
import triton
import triton.language as tl
from torch import nn
from torch.utils.checkpoint import checkpoint


@triton.jit
def scale_back(out, gradient, factor, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(gradient + at) * factor)  # store


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x * factor

    @staticmethod
    def backward(context, gradient):
        out = torch.empty(gradient.shape, device=gradient.device)
        scale_back[(1,)](out, gradient.contiguous(), context.factor, BLOCK=len(out))
        return out, None


class Norm(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return Scale.apply(x, self.factor)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(Norm(2.0 + layer)) for layer in range(3))

    def forward(self, x):
        x = checkpoint(self.layers[0], x, use_reentrant=True)
        return self.layers[2](checkpoint(self.layers[1], x, use_reentrant=False))


net, x = Net(), torch.ones(32, device="cuda", requires_grad=True)
for step in range(3):
    net(x).sum().backward()
print("gradient", x.grad[0].item())
