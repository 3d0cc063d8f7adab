"""Reads the command that ends a fault's message, and runs it as a user's shell would."""

import re
import shlex

from driver import PKDB, run_command

_ADVICE = re.compile(r"^(.*, (?:type|run in the shell):)\n  (.*)\n", re.M)


def split_advice(output):
    """Its line of explanation, and the command."""
    (found,) = _ADVICE.findall(output)
    return found


def without_advice(output):
    return _ADVICE.sub("", output)


def run_in_shell(command, env=None, cwd=None):
    """The output, with no input."""
    script = f'pkdb() {{ {shlex.join(PKDB)} "$@"; }}; {command}'
    return run_command(["bash", "-c", script], env=env, cwd=cwd).output
