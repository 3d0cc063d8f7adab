"""The evaluator's process: answers the engine's requests, which pkdb/protocol/evaluator.py declares.

It is a process of its own so that no expression can harm the engine or the program. It is started for the
first breakpoint, so it imports little until a request needs more; NumPy is imported once a reply has shown
that a kernel stop is likely, while the user or the compiler is busy.
"""

from __future__ import annotations

import contextlib
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from pkdb.common import syntax
from pkdb.common.errors import NotInFile, Refusal, describe
from pkdb.common.expendable import become_expendable
from pkdb.common.link import Link, LinkClosed
from pkdb.evaluate import progress
from pkdb.evaluate.memory import Memory

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Context
    from pkdb.protocol.evaluator import Request

# These run none of the user's Python. They are quick, and the engine counts on their effect.
_UNINTERRUPTED = ("context", "release", "syntax", "place", "source", "relocate")


class Worker:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._memory = Memory(self._ask)
        self._context: Context | None = None
        self._interruptible = False
        self._interrupted = False
        progress.show = self._show_progress

    def on_interrupt(self, *_signal: object) -> None:
        """Ends the request in progress, but never in the middle of a message."""
        self._interrupted = True
        if self._interruptible:
            self._interruptible = False
            raise KeyboardInterrupt

    def _allow_interrupt(self) -> None:
        self._interruptible = True
        if self._interrupted:
            self.on_interrupt()

    def _ask(self, request: Mapping[str, Any]) -> Any:
        was_interruptible, self._interruptible = self._interruptible, False
        self._link.send(request)
        reply = self._link.receive()
        if was_interruptible:
            self._allow_interrupt()
        if reply.get("error") is not None:
            raise Refusal(reply["error"])
        return reply

    def _show_progress(self, text: str | None) -> None:
        was_interruptible, self._interruptible = self._interruptible, False
        self._link.send({"type": "progress", "text": text})
        if text is None:  # perhaps from a finaliser, where an exception would be lost
            self._interruptible = was_interruptible
        elif was_interruptible:
            self._allow_interrupt()

    def _scopes(self) -> Context:
        from pkdb.evaluate.scope import Context

        self._context = self._context or Context(self._memory)
        return self._context

    def _handle(self, request: Request) -> Mapping[str, Any]:
        match request["type"]:
            case "context":
                self._scopes().enter(request)
            case "prepare":
                pass
            case "release":
                self._memory.device.release()
                self._scopes().host.connections.release_gpu()
            case "syntax":
                syntax.compile_expression(syntax.parse_expression(request["expression"]))
            case "place" | "source":
                from pkdb.evaluate import places

                return places.place(request) if request["type"] == "place" else places.source(request)
            case "relocate":
                from pkdb.evaluate import relocation

                return relocation.relocate(request)
            case "picture":
                from pkdb.evaluate import pictures

                return pictures.picture(self._scopes(), request)
            case "capture" | "unpack":
                from pkdb.evaluate import captures

                if request["type"] == "unpack":
                    return captures.unpack(request)
                return captures.save(self._scopes(), request)
            case "strides":
                from pkdb.evaluate import strides

                return strides.find(self._scopes(), request["scope"])
            case "locate":
                from pkdb.evaluate import elements

                return elements.locate(self._scopes(), request)
            case _:
                from pkdb.evaluate import expressions

                return expressions.answer(self._scopes(), request)
        return {}

    def answer(self, request: Request) -> Mapping[str, Any]:
        self._memory.forget()
        self._interrupted = False
        try:
            try:
                if request["type"] not in _UNINTERRUPTED:
                    self._allow_interrupt()
                return self._handle(request)
            finally:
                self._interruptible = False
                self._memory.device.close_handles()
                if self._context is not None:
                    self._context.host.connections.leave()
        except LinkClosed:
            raise
        except NotInFile as error:
            return {"error": describe(error), "lacks": error.lacks}
        except BaseException as error:
            return {"error": describe(error)}

    def serve(self) -> None:
        while True:
            request = cast("Request", self._link.receive())
            reply = self.answer(request)
            holds_gpu = self._memory.device.is_held or (
                self._context and self._context.host.connections.holds_gpu
            )
            held = {"holds_gpu": True} if holds_gpu else {}
            self._link.send({"type": "reply", **_within_limit(reply), **held})
            if request["type"] in ("context", "prepare") or reply.get("kernel"):
                for module in ("arithmetic", "expressions"):
                    with contextlib.suppress(ImportError):  # The request that needs it will say so.
                        importlib.import_module(f"pkdb.evaluate.{module}")


def _within_limit(reply: Mapping[str, Any]) -> Mapping[str, Any]:
    """The engine closes a link whose line is too long, so a huge text is refused here."""
    parts = [reply, *reply.get("results", ())]
    if sum(len(part.get(key, "")) for part in parts for key in ("text", "output", "error")) > 8 << 20:
        return {"error": "the result is over 8 MiB of text; print a part of it"}
    return reply


def main() -> None:
    worker = Worker(Link(int(sys.argv[1])))
    signal.signal(signal.SIGINT, worker.on_interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    # The terminal is the prompt's and the program's, and so are the cores.
    sys.stdin = io.StringIO()
    warnings.simplefilter("ignore")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    become_expendable()
    with contextlib.suppress(LinkClosed):
        worker.serve()
