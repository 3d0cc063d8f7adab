"""python -m pkdb.kokkos SCRIPT [ARGS]: runs a PyKokkos program on the embedded runtime, with no debugger."""

import linecache
import os
import sys
from types import ModuleType, TracebackType

from pkdb.children import spawning
from pkdb.kokkos.errors import KernelError, is_pkdb_file
from pkdb.kokkos.gpu import fence
from pkdb.kokkos.importing import install

_USAGE = "usage: python -m pkdb.kokkos SCRIPT [ARGS]"


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(error, KernelError):
        sys.stdout.flush()
        text = linecache.getline(error.file, error.line).strip()
        print(f"KernelError: {error}" + (f"\n    {text}" if text else ""), file=sys.stderr)
        return
    while trace is not None and is_pkdb_file(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def main() -> int:
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print(f"{_USAGE}\n\nRuns a PyKokkos program on pkdb's embedded runtime, with no debugger.")
        return 0
    if len(sys.argv) < 2:
        print(_USAGE, file=sys.stderr)
        return 2
    del sys.argv[0]
    script = os.path.abspath(sys.argv[0])
    try:
        with open(script, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"pkdb.kokkos: cannot open {sys.argv[0]}: {error.strerror}", file=sys.stderr)
        return 2

    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install()
    spawning.install("embedded")
    sys.excepthook = _report
    program = sys.modules["__main__"] = ModuleType("__main__")
    program.__file__ = script
    exec(compile(source, script, "exec"), vars(program))
    fence()  # or a fault in the last kernel would go unreported
    return 0


if __name__ == "__main__":
    sys.exit(main())
