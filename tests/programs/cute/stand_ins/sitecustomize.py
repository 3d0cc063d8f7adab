"""An entry of `compare` or `diverge` imports nothing of the program's, but needs the simulated GPU too."""
import os
import sys

command = " ".join(sys.orig_argv)
if "main_under_pkdb" in command:
    os.environ["SIMULATED_ENTRY"] = "1"
elif "entry_process" in command or ("agent.main" in command and "SIMULATED_ENTRY" in os.environ):
    import simulated
