"""Has the same base name as first/util.py, and Triton's PTX comments have only base names."""
import triton
from first import util


@triton.jit
def forward(source, i):
    """A docstring is no function:

def decoy():
    """
    return util.relay(  # second forward
        source, i)
