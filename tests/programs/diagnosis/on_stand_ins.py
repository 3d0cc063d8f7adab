"""Meets a hang or a fault on the stand-in driver. The first argument chooses which."""
import ctypes
import os
import signal
import subprocess
import sys

signal.signal(signal.SIGWINCH, lambda *_: None)
pipe = os.open("continued", os.O_RDWR | os.O_NONBLOCK)
signal.set_wakeup_fd(pipe)
case = sys.argv[1]
driver = (ctypes.PyDLL if case == "fault with the GIL" else ctypes.CDLL)("libcuda.so.1")
if case == "fork" and os.fork():
    sys.exit(os.wait()[1])
if case == "slow load":
    ctypes.CDLL("libslow.so")
if case == "blocking":
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
driver.cuInit(0)  # start
if case == "blocking too late":
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
log = open("log", "w")
log.write("started")
if case == "long call":
    sum(range(1 << 60))
if case == "spawn":
    print("visible", "CUDA_DEVICE_WAITS_ON_EXCEPTION" in os.environ, flush=True)
    sys.exit(subprocess.run([sys.executable, __file__, "fault"]).returncode)
if case.startswith("triton"):
    tests = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    sys.path += [tests, tests + "/programs/triton"]
    import stand_in
    from kernel_programs import ROOT, load_kernels

if case == "triton fault":
    arrays = stand_in.zeros(4096), stand_in.zeros(4096), stand_in.zeros(4096).astype("int64")
    load_kernels(ROOT / "examples/bad_gather.py").gather[(16,)](*arrays, BLOCK=256)
if case == "triton":
    load_kernels(ROOT / "examples/stuck_barrier.py").pipeline[(1,)]()  # launch
if case in ("hang", "triton", "slow load"):
    driver.wait_for_file(b"finish")  # synchronise
    print("finished")
else:
    print("error", driver.meet_fault())  # fault
