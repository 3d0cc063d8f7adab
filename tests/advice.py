"""Reads the command that ends a fault's message, and runs it as a user's shell would."""

import os
import re
import shlex
import subprocess

from driver import PATIENCE, PKDB

_ADVICE = re.compile(r"^(.*, (?:type|run in the shell):)\n  (.*)\n", re.M)


def split_advice(output):
    """Its line of explanation, and the command."""
    (found,) = _ADVICE.findall(output)
    return found


def without_advice(output):
    return _ADVICE.sub("", output)


def run_in_shell(command, env=None, cwd=None):
    """The output, with no input."""
    done = subprocess.run(
        ["bash", "-c", f'pkdb() {{ {shlex.join(PKDB)} "$@"; }}; {command}'],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=PATIENCE,
    )
    return done.stdout
