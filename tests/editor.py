"""Drives `pkdb dap` through the client of the dap-python package.

Every message from pkdb is checked against the protocol's JSON schema, as the debugpy package ships it.
"""

import functools
import importlib.util
import json
import os
import re
import select
import subprocess
from pathlib import Path

import jsonschema
from dap.client import DAPClient
from driver import PATIENCE, PKDB, line_of


@functools.cache
def _definitions():
    package = Path(importlib.util.find_spec("debugpy").origin).parent
    return json.loads(next(package.rglob("debugProtocol.json")).read_text())["definitions"]


def validate(message):
    name = message["event"] if message["type"] == "event" else message["command"]
    name = name[:1].upper() + name[1:] + message["type"].title()
    name = "ErrorResponse" if message.get("success") is False else name
    schema = {"$ref": f"#/definitions/{name}", "definitions": _definitions()}
    jsonschema.Draft4Validator(schema).validate(message)


class Refused(Exception):
    pass


class Editor:
    def __init__(self, cwd, **abilities):
        self.process = subprocess.Popen(
            [*PKDB, "dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=cwd
        )
        self.client = DAPClient(adapterID="pkdb", supportsVariablePaging=True, **abilities)
        self.messages = []
        self._unclaimed = []
        self._unread = b""
        self.capabilities = self.response(0)
        self.event("initialized")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _read(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "pkdb has gone quiet"
        chunk = os.read(self.process.stdout.fileno(), 1 << 16)
        assert chunk, "pkdb has ended"
        self._unread += chunk
        while b"\r\n\r\n" in self._unread:
            header = re.match(rb"Content-Length: (\d+)\r\n\r\n", self._unread)
            end = header.end() + int(header[1])
            if len(self._unread) < end:
                break
            whole, self._unread = self._unread[:end], self._unread[end:]
            message = json.loads(whole[header.end() :])
            validate(message)
            assert message["seq"] == len(self.messages) + 1
            assert len(list(self.client.recv(whole))) == 1, f"the client did not understand {message}"
            self.messages.append(message)
            self._unclaimed.append(message)

    def take(self, test):
        """The oldest message that passes the test and has not been taken."""
        self.write(self.client.send())
        while not (found := [message for message in self._unclaimed if test(message)]):
            self._read()
        self._unclaimed.remove(found[0])
        return found[0]

    def response(self, seq):
        message = self.take(lambda each: each.get("request_seq") == seq)
        if not message["success"]:
            raise Refused(message["message"])
        return message.get("body")

    def event(self, name):
        return self.take(lambda each: each.get("event") == name)["body"]

    def call(self, method, *arguments, **options):
        """One of the client's methods."""
        return self.response(getattr(self.client, method)(*arguments, **options))

    def request(self, command, **arguments):
        """A request for which the client has no method."""
        return self.response(self.client._send_request(command, arguments))

    def output(self, category):
        bodies = (each["body"] for each in self.messages if each.get("event") == "output")
        return "".join(body["output"] for body in bodies if body["category"] == category)

    def launch(self, program, **keys):
        self.call("launch", str(program), runtime="embedded", **keys)

    def break_at(self, program, **marks):
        """Each keyword is a line's marker, with the rest of its breakpoint."""
        asked = [{"line": line_of(program, marker), **more} for marker, more in marks.items()]
        return self.call("set_breakpoints", {"path": str(program)}, asked)["breakpoints"]

    def stop(self, method=None, *arguments):
        """Makes a move, and waits for its stop. Afterwards `frames` is that thread's stack."""
        if method:
            self.call(method, *arguments)
        stop = self.event("stopped")
        self.frames = self.call("stack_trace", stop["threadId"])["stackFrames"]
        return stop

    def stack(self):
        return [(frame["name"], frame["line"]) for frame in self.frames]

    def value(self, expression, frame=0, context="watch"):
        return self.call("evaluate", expression, self.frames[frame]["id"], context=context)["result"]

    def locals_of(self, frame=0):
        return self.call("scopes", self.frames[frame]["id"])["scopes"][0]["variablesReference"]

    def children(self, reference, **page):
        return {each["name"]: each for each in self.call("variables", reference, **page)["variables"]}

    def finish(self):
        """Runs to the end. Returns the program's status."""
        self.call("continue_execution", 1)
        status = self.event("exited")["exitCode"]
        self.event("terminated")
        self.client.disconnect()
        self.take(lambda each: each.get("command") == "disconnect")
        assert self.process.wait(PATIENCE) == 0
        return status

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()
