import os
import sys
import threading
import types


def square(n):
    result = n * n  # square
    return result


def main():
    box = types.SimpleNamespace(items={"a": [1, 2]})
    total = 0
    for n in range(6):
        total += square(n)  # add
    print("total", total, box.items, sys.argv[1:], os.getcwd(), os.environ.get("GREETING"), repr(sys.stdin.read()))  # report
    os.write(1, b"Content-Length: 2\r\n\r\n{}")
    for byte in "é".encode():
        os.write(2, bytes([byte]))
    while "spin" in sys.argv:
        threading.Event().wait(0.01)  # spin
    if "raise" in sys.argv:
        raise KeyError("lost")  # raise
    return 3


sys.exit(main())
