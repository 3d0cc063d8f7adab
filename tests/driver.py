"""Drives the real `pkdb` command as a user does, through pipes or on a terminal.

    pkdb = start(PROGRAMS / "range_kernels.py")      # the fixture; it waits for the first prompt
    assert "Breakpoint 1" in pkdb.send("break 12")   # the answer, without the next prompt
    assert pkdb.prompt == "(pkdb) "
    status, rest = pkdb.finish()                     # ends the input and waits for the exit

`run` gives all the input at once. Standard error is merged into the output. Nothing here sleeps.
"""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
import tty
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "programs"
PKDB = [sys.executable, "-m", "pkdb"]
PATIENCE = int(os.environ.get("PKDB_TEST_PATIENCE", 240))  # seconds; stock PyKokkos compiles for long
NO_DEBUGGER = {"GDB": "/no/such/gdb", "CUDA_GDB": "/no/such/cuda-gdb"}

_PROMPT = r"\(+pkdb(?:-\w+)?\)+ |\(com\) |Clear all breaks\? |>>> |\.\.\. "
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# The line editor switches bracketed paste on while it reads a line.
_EDITING_BEGINS, _EDITING_ENDS = "\x1b[?2004h", "\x1b[?2004l"


def line_of(path, marker):
    """The number of the one line that ends in the comment `# marker`."""
    lines = Path(path).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith((f"# {marker}", f"// {marker}"))]
    return number


def plain(text):
    """Terminal output without its escapes, and with the line editor's overwritten padding gone."""
    lines = _ESCAPES.sub("", text).replace("\r\n", "\n").split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listing.read_text().split())
    return children + [grandchild for child in children for grandchild in descendants(child)]


def process_field(pid, field):
    """A line of /proc/PID/status, or None if the process has gone."""
    with contextlib.suppress(OSError):
        return re.search(rf"^{field}:\s*(.*)$", Path(f"/proc/{pid}/status").read_text(), re.M)[1]
    return None


def is_alive(pid):
    return (process_field(pid, "State") or "Z")[0] not in "ZX"


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        select.select([], [], [], 0.02)


@dataclass
class Result:
    status: int
    output: str


def run(*arguments, commands=(), env=None, cwd=None, through=()):
    """Runs pkdb to its end, with `commands` as its whole input. `through` is a command that starts it."""
    return run_command([*map(str, through), *PKDB, *map(str, arguments)], commands, env, cwd)


def run_command(argv, commands=(), env=None, cwd=None):
    """As `run`, for any command line."""
    done = subprocess.run(
        argv,
        input="".join(f"{command}\n" for command in commands),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=PATIENCE,
    )
    return Result(done.returncode, done.stdout)


class Debugger:
    def __init__(self, *arguments, env=None, cwd=None, terminal=False, through=()):
        self.terminal = terminal
        self.transcript = ""
        self.prompt = None  # None once pkdb has ended
        self._unread = b""
        env = {**os.environ, "TERM": "xterm", **(env or {})}
        if terminal:
            self._input, theirs_in = pty.openpty()
            self._output, theirs_out = os.dup(self._input), os.dup(theirs_in)
            fcntl.ioctl(theirs_in, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
            modes = termios.tcgetattr(theirs_in)
            modes[tty.LFLAG] |= termios.NOFLSH  # Else Ctrl-C discards the output that we have yet to read.
            termios.tcsetattr(theirs_in, termios.TCSANOW, modes)
        else:
            theirs_in, self._input = os.pipe()
            self._output, theirs_out = os.pipe()
        self.process = subprocess.Popen(
            [*map(str, through), *PKDB, *map(str, arguments)],
            stdin=theirs_in,
            stdout=theirs_out,
            stderr=theirs_out,
            env=env,
            cwd=cwd,
            start_new_session=True,
            preexec_fn=self._prepare_child,
        )
        os.close(theirs_in)
        os.close(theirs_out)

    def _prepare_child(self):
        for number in (signal.SIGINT, signal.SIGHUP):  # which `&` and nohup would have pkdb ignore
            signal.signal(number, signal.SIG_DFL)
        if self.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def read_until(self, pattern, within_last=sys.maxsize):
        """The raw text before the pattern, and the match; the match is None if the output ended first."""
        deadline, search = time.monotonic() + PATIENCE, re.compile(pattern.encode(), re.S).search
        while not (match := search(self._unread, max(0, len(self._unread) - within_last))):
            left = deadline - time.monotonic()
            ready = left > 0 and select.select([self._output], [], [], left)[0]
            assert ready, f"gave up waiting for {pattern!r} after:\n{plain(self.transcript)}"
            try:
                chunk = os.read(self._output, 1 << 16)
            except OSError:  # how a terminal ends
                chunk = b""
            if not chunk:
                before, self._unread = self._unread, b""
                return before.decode(errors="replace"), None
            self._unread += chunk
            self.transcript += chunk.decode(errors="replace")
        before, self._unread = self._unread[: match.start()], self._unread[match.end() :]
        return before.decode(errors="replace"), match

    def answer(self):
        """Everything up to the next prompt, or to the end."""
        if self.terminal:
            prompt = "|".join(each.removesuffix(" ") for each in _PROMPT.split("|"))
            text, match = self.read_until(f"{re.escape(_EDITING_BEGINS)}.*?({prompt})")
            self.prompt = match and match[1].decode() + " "
            return plain(text).lstrip("\n").rstrip(" ")
        text, match = self.read_until(f"({_PROMPT})\\Z", within_last=100)
        self.prompt = match and match[1].decode()
        return text

    def type(self, line):
        """Types a line without waiting for its answer."""
        assert self.prompt is not None, f"pkdb has ended:\n{plain(self.transcript)}"
        self.press(line + ("\r" if self.terminal else "\n"))
        if self.terminal:
            self.read_until(re.escape(_EDITING_ENDS))
        else:
            self.transcript += line + "\n"

    def press(self, keys):
        os.write(self._input, keys.encode())

    def send(self, line):
        self.type(line)
        return self.answer()

    def interrupt(self):
        """Ctrl-C. Without a terminal, only pkdb gets the signal."""
        if self.terminal:
            self.press("\x03")
        else:
            self.process.send_signal(signal.SIGINT)

    def interrupt_until_answered(self):
        """For an expression that gives no sign of having begun. A press that comes too early is ignored."""
        while not select.select([self._output], [], [], 3)[0]:
            self.interrupt()
        return self.answer()

    def processes(self):
        """pkdb's descendants, as {pid: command line}."""
        found = {}
        for pid in descendants(self.process.pid):
            with contextlib.suppress(OSError):
                found[pid] = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
        return found

    def pid_of(self, part):
        """The pid of the oldest descendant whose command line holds `part`, or None."""
        return min((pid for pid, command in self.processes().items() if part in command), default=None)

    def finish(self):
        """Ends the input. Returns the exit status and the rest of the output."""
        if self.terminal and self.prompt is not None:
            self.press("\x04")
        elif not self.terminal:
            os.close(self._input)
            self._input = None
        rest, _ = self.read_until("(?!)")
        return self.process.wait(PATIENCE), plain(rest) if self.terminal else rest

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        for fd in (self._input, self._output):
            if fd is not None:
                os.close(fd)
