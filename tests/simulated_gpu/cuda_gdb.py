"""Stands in for cuda-gdb: the real gdb, with CUDA's commands and address spaces put into its own terms."""

import os
import re
import subprocess
import sys
import threading

# As in machine.hpp.
PUBLISHED = 0x510000000000
SHARED_BYTES = 0x80000
TRAPPED_BLOCK, GRID_X, GRID_Y = (f"*(unsigned long*){PUBLISHED + 8 * word:#x}" for word in range(3))

# cuda-gdb's answers, as in tests/recordings/yax_cuda.mi but with fewer columns.
TABLES = {
    "-cuda-info-devices": 'InfoCudaDevicesTable={body=[row={device="0"}]}',
    "-cuda-info-kernels": 'InfoCudaKernelsTable={body=[row={kernel="0",status="Active"}]}',
}
NOTHING = "-list-features"


class Translator:
    def __init__(self):
        self.block = TRAPPED_BLOCK
        self.answers = {}  # by token

    def command(self, line):
        token, command = re.match(r"(\d*)(.*)", line).groups()
        if command.startswith("-exec-continue"):
            self.block = TRAPPED_BLOCK
        if focus := re.search(r"cuda block \((\d+),(\d+),(\d+)\)", command):
            self.block = "({}+{x}*({}+{y}*{}))".format(*focus.groups(), x=GRID_X, y=GRID_Y)
        if command in TABLES:
            self.answers[token] = TABLES[command]
        if command in TABLES or '"cuda ' in command:
            return token + NOTHING
        shared = f"{PUBLISHED + SHARED_BYTES:#x}+{SHARED_BYTES:#x}*{self.block}"
        command = re.sub(r"@shared (.*?\))(0x\w+)", rf"\1({shared}+\2)", command)
        return token + command.replace("@global ", "")

    def answer(self, line):
        token = re.match(r"(\d+)\^", line)
        table = token and self.answers.pop(token[1], None)
        return f"{token[1]}^done,{table}\n" if table else line


def main():
    if "--version" in sys.argv:
        return print("A stand-in for NVIDIA (R) cuda-gdb 13.0")
    # With the executable named, gdb does not read the interpreter's symbols, which takes seconds.
    pid = sys.argv[-1].removeprefix("attach ")
    quick = ["-iex", "set exec-file-mismatch off", "-iex", f"exec-file /proc/{pid}/exe"]
    gdb = subprocess.Popen(
        ["gdb", *quick, *sys.argv[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )
    translator = Translator()

    def pass_commands():
        for line in sys.stdin:
            print(translator.command(line.rstrip("\n")), file=gdb.stdin)
        gdb.stdin.close()

    threading.Thread(target=pass_commands, daemon=True).start()
    for line in gdb.stdout:
        print(translator.answer(line), end="", flush=True)
    os._exit(gdb.wait())


if __name__ == "__main__":
    main()
