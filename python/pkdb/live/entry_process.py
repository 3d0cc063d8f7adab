"""The process in which one entry of `parallel_launch` or `compare` runs, so that it can only fail alone.

It is a fresh interpreter and no fork, because neither OpenMP nor a GPU's driver survives one. It says `ready`
once its kernel is compiled, runs it on `go`, and says `done`; or `failed` at any point.
"""

from __future__ import annotations

import contextlib
import importlib
import mmap
import os
import pickle
import sys
import time
from typing import Any

import pkdb
from pkdb import _core
from pkdb.agent import frameworks
from pkdb.agent.launcher import Launcher
from pkdb.agent.session import Session, exit_now
from pkdb.common.arrays import Array
from pkdb.common.devices import open_gpu
from pkdb.common.errors import explain
from pkdb.common.expendable import become_expendable
from pkdb.common.link import Link, LinkClosed
from pkdb.live import buffers, shipping
from pkdb.live.control import Live
from pkdb.live.job import Job

_IS_UNDER_PKDB = __name__ == "__main__"


def _hooked(job: Job, link: Link) -> Live:
    if _IS_UNDER_PKDB and Live.current is not None:
        return Live.current
    session = Session(link)
    session.active, session.runtime = False, job.runtime
    launcher = Launcher(session)
    live = Live(launcher)
    frameworks.install(launcher)
    return live


def _run(job: Job, link: Link, shared: buffers.Shared) -> None:
    live = _hooked(job, link)
    sys.path[:] = job.path
    importlib.import_module(job.module)
    language = live.definitions.languages[job.outline.language]
    language.set_up(job.outline)

    base, size = shared.address, buffers.total_size(job.regions)
    if job.gpu is not None:
        gpu = open_gpu(job.gpu)
        gpu.select(job.outline.options.get("device", 0))
        base = -(-gpu.allocate(size + mmap.PAGESIZE) // mmap.PAGESIZE) * mmap.PAGESIZE
        gpu.copy(base, shared.address, size)

    def placed(array: Array) -> Array:
        return array._replace(address=base + array.address, memory=job.gpu or "host")

    arrays = list(map(placed, job.arrays))
    values = [language.make_array(each) for each in arrays]
    call = shipping.unpack(job.call, language, values)
    with language.explaining():
        language.warm_up(call)
    _wait(job)

    link.send({"type": "ready"})
    link.receive()
    start = time.perf_counter()
    result, found = None, {}
    if job.inquiry is None:
        result = language.run(call)
    else:
        from pkdb.live.diverging import following

        element = job.inquiry.element and placed(job.inquiry.element)
        found = following.answer(live.door.intercept, language, call, job.inquiry, element)
    _wait(job)
    seconds = time.perf_counter() - start
    link.send({"type": "ran"})
    for value, array in zip(values, arrays, strict=True):
        language.collect(value, array)
    if job.gpu is not None:
        open_gpu(job.gpu).copy(shared.address, base, size)
    live.session.flush_output()
    link.send({"type": "done", "seconds": seconds, "result": repr(_plain(result)), "found": found})


def _plain(result: Any) -> Any:
    return result.item() if hasattr(result, "item") else result


def _wait(job: Job) -> None:
    if job.gpu is not None:
        open_gpu(job.gpu).wait()


def _is_orphan() -> bool:
    become_expendable()
    return os.getppid() != int(sys.argv[4])


def main_under_pkdb() -> None:
    """For an entry whose statements are to be followed."""
    with open(int(sys.argv[2]), "rb", closefd=False) as stream:
        runtime = pickle.load(stream).runtime
        stream.seek(0)
    if not _is_orphan():
        arguments = ["--batch", "--runtime", runtime, "-m", __name__, *sys.argv[1:]]
        sys.exit(_core.main(arguments, sys.executable, [], os.path.dirname(pkdb.__file__), None))


def main() -> None:
    link_fd, job_fd, arrays_fd = map(int, sys.argv[1:4])
    if not _IS_UNDER_PKDB and _is_orphan():
        return
    link = Link(link_fd)
    with contextlib.suppress(LinkClosed):
        try:
            with open(job_fd, "rb") as stream:
                job = pickle.load(stream)
            _run(job, link, buffers.Shared(arrays_fd))
        except (Exception, SystemExit) as error:
            link.send({"type": "failed", "text": explain(error)})
    exit_now(0)


if _IS_UNDER_PKDB:
    exec("main()")  # CuTe DSL takes its locations from the stack, which needs a frame that is not pkdb's.
