"""Equal layers launch one kernel from one line. Before the last pass two of them change places."""
import numpy as np
import pykokkos as pk
from torch import nn


@pk.workunit
def bump(i: int, v: pk.View1D[float]):
    v[i] += 1.0


class Layer(nn.Module):
    def forward(self, v):
        pk.parallel_for(len(v), bump, v=v)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(4))
        self.order = list(self.layers)

    def forward(self, v):
        for layer in self.order:
            layer(v)


net, v = Net(), np.zeros(4)
net(v)
net(v)
net.layers[0], net.layers[2] = net.layers[2], net.layers[0]
net(v)
