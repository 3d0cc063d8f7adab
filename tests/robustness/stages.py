"""Brings a run to each stage of its life, and holds it there until it is released."""

import os
import shlex
import shutil

import numpy as np
from driver import PROGRAMS, line_of, wait_until

PROGRAM = PROGRAMS / "robustness" / "stages.py"
WORK = line_of(PROGRAM, "work")
HOLD_HOST, HOLD_KERNEL, IN_KERNEL, IN_HOST = range(4)


class Run:
    def __init__(self, start, folder):
        self._start = start
        self._folder = folder
        self._flags = np.memmap(folder / "holds", np.int32, "w+", shape=4)
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.env = {"TMPDIR": str(self.temporary)}
        self.is_at_prompt = False
        self.pkdb = None

    def begin(self, *commands, terminal):
        """The last command is left unanswered."""
        self.pkdb = self._start("--runtime=embedded", PROGRAM, env=self.env, terminal=terminal)
        for command in commands[:-1]:
            self.pkdb.send(command)
        self.pkdb.type(commands[-1])

    def gate(self, variable, program):
        """Makes a real program wait to start, while the file `gate` and its parent process are there."""
        script, gate = self._folder / program, shlex.quote(str(self._folder / "gate"))
        command = f'{shutil.which(os.environ.get(variable, program))} "$@"'
        wait = f": >{gate}; while [ -e {gate} ] && [ -e /proc/$PPID/cwd ]; do sleep 0.02; done"
        script.write_text(
            "#!/bin/sh\n"
            f'if [ "$1" != --version ] && [ ! -e {gate}.used ]; then\n'
            f"  : >{gate}.used\n"
            f"  {wait}\n"
            "fi\n"
            f"exec {command}\n"
        )
        script.chmod(0o755)
        self.env[variable] = str(script)

    def wait_at_gate(self):
        wait_until((self._folder / "gate").exists, "the gate is reached")

    def open_gate(self):
        (self._folder / "gate").unlink(missing_ok=True)

    def hold(self, flag):
        self._flags[flag] = 1

    def wait_for(self, flag):
        wait_until(lambda: self._flags[flag], "the program has got there")

    def release(self):
        self._flags[[HOLD_HOST, HOLD_KERNEL]] = 0
        self.open_gate()

    def stop_at_prompt(self, expected):
        assert expected in self.pkdb.answer()
        self.is_at_prompt = True


def host_prompt(run, terminal):
    run.begin(f"break {WORK}", terminal=terminal)
    run.stop_at_prompt("Breakpoint 1")


def host_code(run, terminal):
    run.hold(HOLD_HOST)
    run.begin(f"break {WORK}", "run", terminal=terminal)
    run.wait_for(IN_HOST)


def compiling(run, terminal):
    run.env["PKDB_CACHE_DIR"] = str(run.temporary.with_name("cache"))
    run.gate("CXX", "g++")
    run.begin(f"break {WORK}", "run", terminal=terminal)
    run.wait_at_gate()


def attaching(run, terminal):
    run.gate("GDB", "gdb")
    run.begin(f"break {WORK}", "run", "send thread-info", terminal=terminal)
    run.wait_at_gate()


def ordinary_kernel(run, terminal):
    run.hold(HOLD_KERNEL)
    run.begin("run", terminal=terminal)
    run.wait_for(IN_KERNEL)


def debug_variant(run, terminal):
    run.hold(HOLD_KERNEL)
    run.begin(f"break {WORK} if i > 5", "run", terminal=terminal)
    run.wait_for(IN_KERNEL)


def kernel_prompt(run, terminal):
    run.begin(f"break {WORK}", "run", terminal=terminal)
    run.stop_at_prompt("breakpoint hit")


def stepping(run, terminal):
    run.hold(HOLD_KERNEL)
    run.begin(f"break {WORK}", "run", "return", terminal=terminal)
    run.wait_for(IN_KERNEL)


def evaluating(run, terminal):
    gate = f"__import__('pathlib').Path({str(run.temporary.with_name('gate'))!r})"
    waits = f"any(__import__('time').sleep(0.01) for _ in iter({gate}.exists, False))"
    run.begin(f"break {WORK}", "run", f"print {gate}.touch() or {waits}", terminal=terminal)
    run.wait_at_gate()


def attached_prompt(run, terminal):
    run.begin(f"break {WORK}", "run", "send thread-info", terminal=terminal)
    run.stop_at_prompt("^done")


WITH_DEBUGGER = [attaching, attached_prompt]
EVERY_STAGE = [
    host_prompt,
    host_code,
    compiling,
    ordinary_kernel,
    debug_variant,
    kernel_prompt,
    stepping,
    evaluating,
    *WITH_DEBUGGER,
]
