"""The device that the program's arguments ask for."""
import sys

import warp as wp

wp.config.log_level = wp.LOG_WARNING
device = "cuda:0" if "cuda" in sys.argv else "cpu"
if "simulated" in sys.argv:
    from simulated import device
