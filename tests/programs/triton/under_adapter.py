"""Runs a script with the adapters installed and no engine, then prints the ring and the notices as JSON."""
import json
import runpy
import socket
import sys
import threading

from pkdb import _core
from pkdb.agent import frameworks
from pkdb.agent.launcher import Launcher
from pkdb.agent.session import Session
from pkdb.common.link import Link
from pkdb.live.control import Live

ours, engines = socket.socketpair()
notices = []


def take_notices():
    for line in engines.makefile():
        message = json.loads(line)
        if message.get("awaited"):
            notices.append(message["text"])
            engines.sendall(b'{"type": "reply"}\n')


threading.Thread(target=take_notices, daemon=True).start()
session = Session(Link(ours.detach()))
session.breakpoints = json.loads(sys.argv[2]) if sys.argv[2:] else []
launcher = Launcher(session)
Live(launcher)
frameworks.install(launcher)
runpy.run_path(sys.argv[1], run_name="__main__")
launches = json.loads(_core.LaunchRecorder(session.ring_fd, str).read(100))[::-1]
print(json.dumps({"launches": launches, "notices": notices}))
