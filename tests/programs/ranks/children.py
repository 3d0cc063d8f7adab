import multiprocessing
import subprocess
import sys


def double(number):
    return 2 * number  # in a child


if __name__ == "__main__":
    results = []
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            results.append(pool.map(double, [1, 2]))
    results.append(subprocess.check_output([sys.executable, "-c", "import sys; print(sys.gettrace())"], text=True))
    print(results)  # done
