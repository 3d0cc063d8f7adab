"""Runs an example as it is written, with whichever `torch` the device has."""
import builtins
import sys
from pathlib import Path

import device


def importing(name, *more):
    return device.torch if name == "torch" else __import__(name, *more)


names = {"__name__": "__main__", "__file__": sys.argv[1], "__builtins__": vars(builtins) | {"__import__": importing}}
exec(compile(Path(sys.argv[1]).read_text(), sys.argv[1], "exec"), names)
