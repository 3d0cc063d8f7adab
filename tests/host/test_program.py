"""The program runs, and ends, as it would under plain Python."""

import zipfile

import pytest

SELF_PORTRAIT = """
    import os, sys
    print("<", sys.argv, sys.path, sys.orig_argv[1:], __name__, __file__, __package__, sorted(globals()))
    print(__spec__ and __spec__.name, type(__loader__), sys.modules["__main__"].__dict__ is globals())
    print(sorted(os.environ.items()), sys.stdin.fileno(), sys.stdin.name, sys.stdin.encoding)
    print(sys.gettrace(), ">")
"""


@pytest.mark.parametrize(
    "target",
    [["sub dir/it's.py"], ["-m", "package"], ["-m", "package.tool"], ["package"], ["app.pyz"]],
    ids=" ".join,
)
def test_program_sees_what_it_sees_under_python(folder, target):
    for name in ("sub dir/it's.py", "package/tool.py", "package/__main__.py"):
        file = folder.write(SELF_PORTRAIT, name)
    folder.write("", "package/__init__.py")
    with zipfile.ZipFile(folder.path / "app.pyz", "w") as archive:
        archive.write(file, "__main__.py")
    arguments = [*target, "-c", "two words", "--batch"]
    plain = folder.python(*arguments)
    debugged = folder.pkdb("continue | continue", *arguments)
    assert plain.stdout.startswith("< [")
    assert plain.stdout in debugged.stdout
    assert "(1)<module>()\n-> import os, sys" in debugged.stdout
    assert debugged.returncode == 0


def test_users_modules_may_shadow_the_agents(folder):
    names = ["cmd", "code", "ctypes", "dis", "json", "pdb", "pprint", "select", "signal"]
    shadowable = [
        name
        for name in names
        if name not in folder.python("-c", "import sys; print(*sys.modules)").stdout.split()
    ]
    for name in shadowable:
        folder.write("mine = True", f"{name}.py")
    source = f"found = [n for n in {shadowable} if hasattr(__import__(n), 'mine')]\nbreakpoint()\npass"
    folder.write(source)
    plain = folder.python("-c", source.replace("breakpoint()", "print(found)")).stdout
    assert "'json'" in plain
    assert plain in folder.pkdb("break 3 | continue | p found | list | quit").stdout


@pytest.mark.parametrize("leave", ["quit", "continue", "next"])
@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit(3)", 3), ("sys.exit('why')", 1)])
def test_end_stops_once_and_then_exits_normally(folder, leave, ending, status):
    done = folder.debug(
        f"""
        import atexit, sys, threading
        atexit.register(print, "exit handler")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
        answer = 42
        {ending}
        """,
        f"continue | p answer | {leave}",
    )
    assert done.stdout.count("--Return--") == 1
    assert f"program.py(5)<module>()->None\n-> {ending}\n(pkdb) 42\n" in done.stdout
    assert done.stdout.endswith("thread\nexit handler\n")
    assert done.returncode == status


def test_return_from_the_main_module_runs_to_its_end(folder):
    done = folder.debug("def work():\n    return 1\nwork()\nprint('the', 'end')", "return | quit")
    assert "(pkdb) the end\n--Return--\n" in done.stdout


def test_stepping_off_the_end_stops_once(folder):
    done = folder.debug("print('only line')", "step | step | p 'too late'")
    assert done.stdout.count("--Return--") == 1
    assert "too late" not in done.stdout


@pytest.mark.parametrize("leave", ["quit", "continue"])
def test_post_mortem(folder, leave):
    source = """
        def divide(by):
            return 1 / by
        divide(0)
    """
    done = folder.debug(source, f"continue | p by | where | up | {leave}")
    assert folder.python("program.py").stdout + "Uncaught exception. Entering post mortem" in done.stdout
    assert "program.py(2)divide()\n-> return 1 / by\n(pkdb) 0\n" in done.stdout
    assert "pkdb/" not in done.stdout.replace(str(folder.path), "")
    assert done.stdout.count("(1)<module>()") == 1
    assert done.returncode == 1


def test_quit_runs_finally_blocks_and_cannot_be_caught(folder):
    done = folder.debug(
        """
        import threading
        threading.Thread(target=threading.Event().wait).start()
        try:
            try:
                print("not", "reached")
            finally:
                print("cleaned", "up")
        except BaseException:
            pass
        print("not", "reached")
        """,
        "break 5 | continue | quit",
    )
    assert done.stdout.endswith("cleaned up\n")
    assert "not reached" not in done.stdout
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py does not exist"),
        (["-m", "absent"], "No module named absent"),
        (["empty"], "no __main__.py"),
        (["broken.py"], 'broken.py", line 2'),
        (["-m", "broken"], 'broken.py", line 2'),
    ],
)
def test_program_that_cannot_start(folder, arguments, message):
    folder.write("fine = 1\nbroken = (", "broken.py")
    (folder.path / "empty").mkdir()
    done = folder.pkdb("continue", *arguments)
    assert message in done.stdout
    assert "Traceback" not in done.stdout
    assert "(pkdb)" not in done.stdout
    assert done.returncode != 0


@pytest.mark.parametrize("from_file", [False, True])
def test_input_is_shared_a_line_at_a_time(folder, from_file):
    folder.write("""
        import sys
        name = input("name? ")
        long = next(sys.stdin)
        rest = sys.stdin.read()
        print(repr(rest))
    """)
    typed = f"next\nnext\nZoë\np name\nnext\n{'x' * 20000}\np len(long)\ncontinue\nall\nthis\n"
    if from_file:
        folder.write(typed, "typed")
        redirect = "import os; os.dup2(os.open('typed', 0), 0); from pkdb.__main__ import main; main()"
        done = folder.python("-c", redirect, "program.py")
    else:
        done = folder.python("-m", "pkdb", "program.py", typed=typed)
    for answer in ("name? ", "(pkdb) 'Zoë'\n", "(pkdb) 20001\n", "'all\\nthis\\n'\n"):
        assert answer in done.stdout


def test_output_is_flushed_before_a_stop(folder):
    done = folder.debug(
        """
        import ctypes
        print("from", "Python", end="|"); ctypes.CDLL(None).printf(b"from %s|", b"C")
        pass
        """,
        "break 3 | continue | quit",
    )
    assert "(pkdb) from Python|from C|> " in done.stdout


def test_children_run_undisturbed(folder):
    done = folder.debug(
        """
        import multiprocessing, os, sys
        def square(x):
            return x * x
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=square, args=[3])
                process.start(), process.join()
                print(method, process.exitcode, flush=True)
            if (child := os.fork()) == 0:
                sys.exit(square(2))
            print("child", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            square(5)
        """,
        "break 3 | continue | p x | continue | continue",
    )
    assert "fork 0\nspawn 0\nchild 4\n" in done.stdout
    assert "(pkdb) 5\n" in done.stdout
    assert done.stdout.count("--Return--") == 1


def test_program_that_closes_every_descriptor(folder):
    source = """
        import os
        taken = list(map(int, os.listdir("/proc/self/fd")))
        os.closerange(3, max(taken) + 1)
        file = open("data", "a")
        for number in taken:
            number > 2 and os.dup2(file.fileno(), number)
    """
    done = folder.debug(source, "continue")
    assert "runs on undebugged" in done.stdout
    assert (folder.path / "data").read_text() == ""
    assert done.returncode == 0


def test_restart_takes_new_arguments_and_keeps_breakpoints(folder):
    done = folder.debug(
        "import sys\npass", "break 2 | run | run 'a b' c | continue | p sys.argv | restart | quit"
    )
    assert "['program.py', 'a b', 'c']" in done.stdout
    assert done.stdout.count(f"Restarting {folder.path}/program.py with arguments:") == 2


def test_annotations_of_the_main_module(folder):
    folder.write("import sys, typing\nsize: int = 1\nprint(typing.get_type_hints(sys.modules[__name__]))")
    assert folder.pkdb("", "--batch", "program.py").stdout == "{'size': <class 'int'>}\n"


def test_with_no_prompt_to_share_it_with_input_is_pythons_own(folder):
    folder.write("""
        import os, sys
        print(type(sys.stdin), type(sys.stdin.buffer), type(sys.stdin.buffer.raw), sys.stdin is sys.__stdin__)
        print(input(), os.read(0, 100), sum(1 for _ in sys.stdin))
    """)
    plain = folder.python("program.py", typed="a\nb\nc\n").stdout
    assert plain.endswith("a b'' 2\n")
    assert folder.pkdb("a | b | c", "--batch", "program.py").stdout == plain


AS_PLAIN = {
    "descriptors": "import os\nprint([os.dup(0) for _ in range(40)])",
    "failing hook": "import sys\nsys.excepthook = lambda *_: [][0]\n1 / 0",
    "missing hook": "import sys\ndel sys.excepthook\n1 / 0",
    "hook that exits": "import sys\nsys.excepthook = lambda *_: sys.exit(5)\n1 / 0",
    "status that is no number": "raise SystemExit((1, 2))",
    "closed output": "import os\nos.close(1)\nprint('lost')",
    "recursion": "def down():\n    down()\ndown()",
    "stack": "import traceback, warnings\ntraceback.print_stack()\nwarnings.warn('mind', stacklevel=2)",
    "names": "print(list(globals()))",
}


@pytest.mark.parametrize("name", AS_PLAIN)
def test_a_batch_run_is_as_plain(folder, name):
    folder.write(AS_PLAIN[name])
    plain, debugged = folder.python("program.py"), folder.pkdb("", "--batch", "program.py")
    assert (debugged.stdout, debugged.returncode) == (plain.stdout, plain.returncode)


@pytest.mark.parametrize("options", [["-OO", "-u", "-W", "error", "-X", "dev"], ["-PbWignore", "-Xutf8"]])
def test_options_of_the_interpreter_are_the_programs(folder, options):
    folder.write("import sys\nprint(sys.flags, sys.warnoptions, sys._xoptions, sys.stdout.write_through)")
    plain = folder.python(*options, "program.py").stdout
    assert folder.python(*options, "-m", "pkdb", "--batch", "program.py").stdout == plain
