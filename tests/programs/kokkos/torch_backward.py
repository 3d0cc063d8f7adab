"""Modules with a forward and a backward kernel. The first argument chooses how they are run."""
import gc
import sys
import threading
import weakref

import pykokkos as pk
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


@pk.workunit
def double(i: int, v: pk.View1D[float]):
    v[i] *= 2.0


@pk.workunit
def negate(i: int, v: pk.View1D[float]):
    v[i] *= -2.0


def launched(kernel, x):
    result = x.detach().clone()
    pk.parallel_for(len(result), kernel, v=result.numpy())
    return result


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return launched(double, x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        (x,) = context.saved_tensors
        return -launched(negate, gradient.expand_as(x))


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].cos()


doubled = Double.apply


class MLP(nn.Module):
    def forward(self, x):
        return doubled(x)


class Layer(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.mlp, self.shared = MLP(), shared

    def forward(self, x):
        return self.shared(self.mlp(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        shared = MLP()
        self.layers = nn.ModuleList([Layer(shared), Layer(shared)])

    def forward(self, x):
        x = MLP()(x)
        for layer in self.layers:
            if case.endswith("reentrant"):
                x = checkpoint(block, layer, x, use_reentrant=case == "reentrant")
            else:
                x = layer(x)
        return x


class Broken(nn.Module):
    def forward(self, x):
        x = checkpoint(Sine.apply, Sine.apply(x), use_reentrant=False)
        return Sine.apply(torch.compiler.disable(doubled)(x))


def block(layer, x):
    with torch.no_grad():
        launched(double, x)  # Net's own, whichever module's backward pass asks for the block again
    return layer(x)


def is_hooked():
    return torch.autograd.function.BackwardCFunction.__init__ is not object.__init__


case, phase = sys.argv[1], "forward"
gc.disable()
x, net = torch.ones(2, dtype=torch.float64, requires_grad=True), Net()
if case == "compiled":
    graphs = []
    compiled = torch.compile(Broken(), backend=lambda graph, _: graphs.append(len(graph.graph.nodes)) or graph)
    for _ in range(2):
        compiled(x).sum().backward()
    print("graphs", graphs)
y = doubled(x)
loss = net(y).sum()
phase = "backward"
if case == "pause":
    print("hooked", is_hooked())
    breakpoint()
if case == "other thread":
    thread = threading.Thread(target=loss.backward)
    thread.start()
    thread.join()
else:
    loss.backward()
kept = [weakref.ref(each) for each in (y, y.grad_fn, net)]
del y, loss, net
if case != "compiled":
    gc.collect()  # A stop leaves cycles.
print("gradient", x.grad.tolist(), "freed", not any(each() is not None for each in kept), "hooked", is_hooked())
