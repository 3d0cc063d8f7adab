"""A kernel that PyTorch's modules launch, forward and backward."""
import pykokkos as pk
import torch
from torch import nn


@pk.workunit
def double(i: int, v: pk.View1D[float]):
    v[i] *= 2.0


def doubled(x):
    result = x.detach().clone()
    pk.parallel_for(len(result), double, v=result.numpy())
    return result


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return doubled(x)

    @staticmethod
    def backward(context, gradient):
        return doubled(gradient)


class MLP(nn.Module):
    def forward(self, x):
        return Double.apply(x)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = MLP()

    def forward(self, x):
        return self.mlp(x)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([Layer(), Layer()])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = Stack()
        self.head = self.tied = MLP()

    def forward(self, x):
        x = self.head(self.model(x))
        return torch.autograd.grad(Double.apply(x).sum(), x)


net = Net()
for step in range(2):
    net(torch.ones(4, dtype=torch.float64, requires_grad=True))
