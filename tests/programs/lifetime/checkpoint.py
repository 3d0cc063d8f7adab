"""Counts the signal that its argument names. After the first it waits for the file `go`, and exits with 3."""
import os
import signal
import sys
import time
from pathlib import Path

rank = os.environ.get("OMPI_COMM_WORLD_RANK", "0")
# Python's handlers merge signals that come close together, and this descriptor does not.
arrivals, wake = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(wake)
heard = []
signal.signal(signal.Signals[sys.argv[1]], lambda number, _: heard.append(number))
signal.signal(signal.SIGALRM, lambda *_: Path(f"flushed{rank}").touch())
Path(f"ready{rank}").touch()
while not heard:
    time.sleep(0.01)
Path(f"heard{rank}").touch()
while not os.path.exists("go"):
    time.sleep(0.01)
Path(f"checkpoint{rank}").write_text(str(os.read(arrivals, 100).count(heard[0])))
sys.exit(3)
