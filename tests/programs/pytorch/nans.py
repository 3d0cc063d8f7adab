"""Each function makes one NaN that is a bug. The marked line is its first producer."""
import sys
import threading

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.set_default_device(sys.argv[1])


def signed(**options):
    return torch.linspace(-1, 1, 9, **options)


class Root(nn.Module):
    def forward(self, x):
        return x.sqrt()  # in a module


class Length(nn.Module):
    def forward(self, x):
        return x.square().sum().sqrt()  # derivative


class Net(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.layers = nn.Sequential(nn.Identity(), inner)

    def forward(self, x):
        return self.layers(x) * 2


class Own(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return (-gradient).sqrt()  # own derivative


def read():
    loss = signed().log().mean()  # log
    print("loss", loss.item())  # item


def in_a_module():
    net = Net(Root())
    net(signed()).cpu().numpy()


def in_backward():
    weight = nn.Parameter(torch.zeros(3))
    optimiser = torch.optim.SGD([torch.ones(2, requires_grad=True), weight], lr=0.1, foreach=True)
    net = Net(Length())
    net(weight).backward()  # backward
    optimiser.step()  # step


def in_own_backward():
    x = torch.ones(3, requires_grad=True)
    y = Own.apply(x)  # apply
    y.sum().backward()
    x.grad.tolist()


def revived():
    x = signed(requires_grad=True)
    root = x.sqrt()  # revived
    torch.where(x > 0, root, 0).sum().backward()  # mask
    x.grad.sum().item()


def only_counted():
    count = signed().mul(3).acos().isnan().sum()  # counted
    count.float().item()


def after_a_masked_one():
    x = signed()
    clean = x.log().nan_to_num(neginf=0)
    (clean - 1).rsqrt().sum().item()  # second


def from_data():
    data = torch.from_numpy(np.array([1, np.nan], np.float32)).to(sys.argv[1])
    (data * 2).sum().item()  # data


def in_inference():
    with torch.inference_mode(), torch.autocast(sys.argv[1], torch.bfloat16):
        x = signed().reshape(3, 3)
        (x @ x - 9).t()[:, :2].log1p_().sum().item()  # in place


def in_a_checkpoint():
    x = signed(requires_grad=True)
    checkpoint(lambda y: y.pow(0.5), x, use_reentrant=False).sum().item()  # checkpoint


def under_vmap():
    torch.vmap(lambda x: (x * 4).asin())(signed()).sum().item()  # vmap


def complex_numbers():
    zero = torch.zeros(2, dtype=torch.complex64)
    (zero / zero).conj().abs().sum().item()  # complex


def in_a_thread():
    thread = threading.Thread(target=lambda x: x.acosh().sum().item(), args=[signed()])  # thread
    thread.start()
    thread.join()


def overflow():
    (signed() * 1e6).half().float().abs().sum().item()  # overflow


def left_over():
    global kept
    kept = signed().log10()  # left


try:
    for name in sys.argv[2:]:
        globals()[name]()
finally:
    print("unwound")
