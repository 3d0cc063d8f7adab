"""Runs a script in a child process: `fork` or `spawn`, then the script and its arguments."""
import os
import runpy
import subprocess
import sys

how, *command = sys.argv[1:]
if how == "spawn":
    sys.exit(subprocess.run([sys.executable, *command]).returncode)
if (child := os.fork()) == 0:
    sys.argv[:], sys.path[0] = command, os.path.dirname(command[0])
    runpy.run_path(command[0], run_name="__main__")
else:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
