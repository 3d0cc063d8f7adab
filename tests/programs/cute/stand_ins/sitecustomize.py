"""An entry of `compare` imports nothing of the program's, but needs the simulated GPU too."""
import sys

if any("entry_process" in each for each in sys.orig_argv):
    import simulated
