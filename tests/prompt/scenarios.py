"""The scenario table: what a user types at kernel stops, and what each answer must hold.

test_scenarios.py runs every scenario on every runtime and device. A step is a command and its expectations:
a string must be in the answer, `Not` must not be, and HOST, KERNEL or ENDED is the prompt that must follow.
`{marker}` stands for the line of the program that ends in `# marker`, and `{space}` for OpenMP or CUDA.
"""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from driver import EXAMPLES, PROGRAMS

Prompt = Enum("Prompt", "HOST KERNEL ENDED")
HOST, KERNEL, ENDED = Prompt


@dataclass(frozen=True)
class Not:
    text: str


@dataclass(frozen=True)
class Scenario:
    name: str
    program: Path
    arguments: tuple[str, ...]
    steps: list[tuple]
    only: str = ""  # "cpu", "gpu" or "embedded"
    why: str = ""  # it runs only there


YAX = EXAMPLES / "yax.py"
FLOW = PROGRAMS / "kokkos" / "flow.py"
SHAPES = PROGRAMS / "kokkos" / "shapes.py"
LAYERED = PROGRAMS / "kokkos" / "layered.py"
WALK_OF_AN_ODD_ITERATION = "loop test add loop test skip loop test add loop branch odd call"
STOCK_LACKS = "stock PyKokkos cannot launch this from Python"


def flow(name, *steps, n=8, **options):
    return Scenario(name, FLOW, (str(n),), list(steps), **options)


def shapes(name, which, *steps, **options):
    return Scenario(name, SHAPES, (which,), list(steps), **options)


def layered(name, how, *steps, **options):
    return Scenario(name, LAYERED, (how,), list(steps), **options)


def stop_at(marker, condition):
    return (f"break {{{marker}}} if {condition}",), ("run", f"flow.py:{{{marker}}}\n", KERNEL)


def at(marker, function="walk"):
    return f"({{{marker}}}){function}()"


AMBIGUOUS_PLACES = [
    ("break norm.py:5", "*** 'norm.py' could be any of ops/norm.py, spare/norm.py, wrappers/norm.py; give"),
    ("break twin", "*** 'twin' could be any of ops/norm.py:5, spare/norm.py:5; say which"),
]

SCENARIOS = [
    Scenario(
        "the run in the README",
        YAX,
        ("256",),
        [
            ("break 16 if j == 200", f"Breakpoint 1 at {YAX}:16\n"),
            (
                "run",
                "{space} kernel breakpoint hit at yax.py:16\n  yAx, iteration 200 of 256, thread ",
                KERNEL,
            ),
            ("print temp2", "temp2 = <not yet assigned>\n", Not("type")),
            ("break 19", "Breakpoint set at line 19\n"),
            (
                "continue",
                "hit at yax.py:19\n  yAx, iteration 200",
                "\n-> acc += weighted(y_view[j], temp2)\n",
            ),
            ("print temp2", "temp2 = 3206.0\n  (type: float)\n"),
            ("print len(y_view)", "len(y_view) = 256\n  (type: int)\n"),
            ("print y_view[j:j+2]", "y_view[j:j+2] = [100.0, 100.5]\n  (type: list)\n"),
            ("print A_view[j][3]", "= 803.0"),
            ("step", f"> {YAX}(10)weighted()\n-> product: float = weight * total\n"),
            (
                "bt",
                "#0 weighted at yax.py:10\n#1 yAx at yax.py:19\n",
                "\n#2 run at yax.py:30\n#3 <module> at yax.py:34\n",
            ),
            ("continue", f"result 44575360.0\n--Return--\n> {YAX}(35)<module>()->None\n", HOST),
            ("quit", ENDED),
        ],
    ),
    Scenario(
        "a condition met near the millionth iteration",
        YAX,
        ("1000000",),
        [
            ("break 19 if j == 999000",),
            ("run", "iteration 999000 of 1000000", Not("slow")),
            ("print temp2", "15984006.0"),
        ],
    ),
    Scenario(
        "the last element of a large array",
        YAX,
        ("1000000",),
        [("break 19",), ("run", KERNEL), ("print y_view[-1]", "= 499999.5")],
    ),
    Scenario(
        "parameters need no annotations",
        PROGRAMS / "kokkos" / "flat_matrix.py",
        (),
        [
            ("break {start}",),
            ("break {end}",),
            ("run", "hit at flat_matrix.py:{start}"),
            ("continue", "hit at flat_matrix.py:{end}"),
            ("print math.isclose(temp2, np.dot(A_view[j * cols : (j + 1) * cols], x_view))", "= True"),
            ("print math.isclose(device_sum(A_view), A.sum())", "= True"),
            ("continue", "right True", "--Return--", HOST),
        ],
    ),
    flow(
        "an unconditional breakpoint stops once a launch",
        ("break {first}",),
        ("run", "hit at flow.py:{first}\n  walk, iteration 0 of 8"),
        ("break {store}",),
        ("continue", "hit at flow.py:{store}\n  walk, iteration 0 of 8"),
        ("continue", "step 0 860.0\n{space} kernel breakpoint hit at flow.py:{first}"),
        ("delete", "Deleted breakpoint 1", "Deleted breakpoint 2"),
        ("continue", "step 2 2580.0", "--Return--", HOST),
    ),
    flow(
        "follow off stops in every iteration",
        ("set follow off", "follow: off\n"),
        ("break {odd}",),
        ("run", "iteration 1 of 4"),
        ("continue", "iteration 3 of 4", Not("step 0")),
        ("continue", "step 0", "iteration 1 of 4"),
        n=4,
    ),
    flow(
        "a condition stops in every iteration that meets it",
        ("break {store} if i in (3, 38)",),
        ("run", "iteration 3 of 80"),
        ("continue", "iteration 38 of 80", Not("step 0")),
        ("continue", "step 0", "iteration 3 of 80"),
        n=80,
    ),
    flow(
        "next goes by statements",
        *stop_at("first", "i == 5"),
        *[("next", at(marker)) for marker in WALK_OF_AN_ODD_ITERATION.split()],
        ("print k", "k = <out of scope>"),
        ("next", at("store")),
        ("print value", "value = 209.0"),
        ("next", "--Return--\n", at("store") + "->None", KERNEL),
        ("print out[i]", "= 209.0"),
        ("next", at("report", "main"), HOST),
    ),
    flow(
        "step, return and finish",
        *stop_at("call", "i == 2"),
        ("step", at("combine", "combine")),
        ("args", "a = 2.0\nb = 2.0\n"),
        ("step", at("double", "double_it")),
        ("return", "--Return--\n", at("double-return", "double_it") + "->4.0\n"),
        ("retval", "4.0"),
        ("next", at("combine-return", "combine")),
        ("finish", "combine() returned 6.0\n", at("call")),
        ("bt", "#0 walk at flow.py:{call}\n#1 main"),
        ("step", at("store")),
    ),
    flow(
        "until leaves a loop, and an empty line repeats",
        *stop_at("first", "i == 2"),
        ("until {add}", at("add")),
        ("until", at("branch")),
        ("until 3", "*** "),
        ("next", at("call")),
        ("", at("store")),
    ),
    flow(
        "up and down reach the host's frames",
        *stop_at("double", "x == 102.0 and $launch == 2"),
        ("down", "*** Newest frame"),
        ("up", at("combine", "combine")),
        ("up", at("call")),
        ("print total", "= 102.0"),
        ("up", at("launch", "main")),
        ("print step, n", "= (1, 2)"),
        ("args", "n = 2\n"),
        ("print float(out[1])", "= 205.0"),
        ("up 5", at("main", "<module>")),
        ("up", "*** Oldest frame"),
        ("down 2", at("call")),
        ("next", at("store")),
        n=2,
    ),
    flow(
        "step goes from the host into the kernel",
        ("tbreak {launch}",),
        ("continue", at("launch", "main"), HOST),
        ("step", "walk, iteration 0 of 8", at("first"), KERNEL),
        ("continue", "step 2 2580.0", "--Return--", HOST),
    ),
    flow(
        "host and kernel breakpoints share a table",
        ("break walk", "flow.py:{first}\n"),
        ("run", KERNEL),
        ("tbreak {report}",),
        ("break {inside-call}", "Breakpoint set at line {call}\n"),
        ("break stencil_kernels.py:7", "line 7 of stencil_kernels.py"),
        ("break {blank}", "*** Blank or comment"),
        ("disable 1 3", "Disabled breakpoint 1", "Disabled breakpoint 3"),
        ("break", "1   breakpoint   keep no    at", "already hit 1 time\n", "2   breakpoint   del  yes   at"),
        ("continue", "Deleted breakpoint 2", at("report", "main"), HOST),
        ("continue", "hit at stencil_kernels.py:7\n  shift, iteration 2 of 8", KERNEL),
        ("locals", "i = 2\n", "offset = 0.5\n", Not("pkdb"), Not("pk_")),
    ),
    flow(
        "a condition on the host's variables picks the launch",
        ("set verbose on",),
        ("break {store} if step == 2 and i == n - 3",),
        ("run", "step 1 1720.0\n", "iteration 5 of 8", Not("slow")),
        ("print $launch", "= 3"),
    ),
    flow(
        "a condition set in mid-launch applies at once",
        *stop_at("first", "i == 6"),
        ("break {add} if i == 6 and total + k == 2",),
        ("continue", "hit at flow.py:{add}\n  walk, iteration 6", Not("step 0")),
        ("print k", "k = 2"),
    ),
    flow(
        "conditions, values and assignments have the kernel's arithmetic",
        ("break {store} if -i // 2 == -3 and -i % 2 == -1 and out[-1] >= 0",),
        ("run", "iteration 7 of 8", Not("slow")),
        ("p (i - 8) % 4", "(i - 8) % 4 = -1\n  (type: int; Python's arithmetic gives 3)\n"),
        ("p (i + 8) % 4", "(i + 8) % 4 = 3\n  (type: int)\n"),
        ("p out[(i - 8) % 4]", "*** IndexError: out[-1] is out of bounds"),
        ("watch out[i - 8]", "*** IndexError: out[-1] is out of bounds"),
        ("display i << 29", "display i << 29: -536870912"),
        ("out[0] = -i // 2",),
        ("p out[0] == -3", "= True"),
        ("up",),
        ("p -7 // 2", "= -4\n  (type: int)\n"),
    ),
    flow(
        "a condition that cannot be compiled still works",
        ("break {store} if str(i) == '5'",),
        ("run", "cannot be compiled", "slow", "iteration 5 of 8"),
        ("continue", "step 0", "iteration 5 of 8", Not("slow")),
    ),
    flow(
        "a condition that fails stops with its error",
        ("break {store} if i == 4 and out[i + 1000] > 0",),
        ("run", "iteration 4 of 8", "*** The condition of breakpoint 1 failed: IndexError", KERNEL),
        ("condition 1 nothing > 0",),
        ("continue", "NameError", KERNEL),
    ),
    flow(
        "ignore counts stops, and commands run at one",
        ("break {store}",),
        ("ignore 1 2", "Will ignore next 2 crossings of breakpoint 1."),
        ("commands 1",),
        ("print $launch",),
        ("end", HOST),
        ("run", "step 1 1720.0\n", "hit at flow.py:{store}", "$launch = 3", KERNEL),
    ),
    flow(
        "assignments change the running kernel",
        *stop_at("first", "i == 0 and step == 0"),
        ("count = 5",),
        ("total = 1.0", "*** "),
        ("until {branch}",),
        ("print total", "= 9.0"),
        ("total += 1",),
        ("out[i] = 1000",),
        ("print total, out[0]", "= (10.0, 1000.0)"),
        ("continue", "step 0 1876.0"),
    ),
    flow(
        "display shows what has changed",
        *stop_at("loop", "i == 1 and total == 0"),
        ("delete 1",),
        ("display total", "display total: 0.0\n"),
        ("next", Not("display")),
        ("until {call}", "display total: 102.0  [old: 0.0]"),
        ("undisplay total",),
        ("display", "No expression"),
    ),
    flow(
        "the source is listed as in pdb",
        *stop_at("add", "i == 1"),
        ("list", " {add} B->\t        total += k  # add\n", " {loop}  \t    for k"),
        ("list", "out[i] += value", Not("->\t")),
        ("list 1000", "[EOF]"),
        ("longlist", "@pk.workunit", "out[i] += value", Not("def main")),
        ("whereami", "Location: flow.py:{add}\nCurrent thread: ", "\nActive threads: "),
        ("why", "breakpoint 1", "#0 walk at flow.py:{add}"),
    ),
    flow(
        "mistakes leave the stop as it was",
        *stop_at("store", "i == 3"),
        ("print nothing", "*** NameError: name 'nothing' is not defined"),
        ("print out[99]", "*** IndexError"),
        ("print (", "*** SyntaxError"),
        ("contniue", "*** NameError"),
        ("c + 1", "*** ", KERNEL),
        ("break 9999", "End of file"),
        ("break {store} if i ==", "*** Invalid condition"),
        ("thread 5000", "*** There is no thread"),
        ("iteration 8", "*** This launch has no iteration 8"),
        ("set follow maybe", "*** "),
        ("jump 3", "*** `jump` works only at the host prompt"),
        ("send exec-continue", "*** "),
        ("print __import__('signal').raise_signal(9)", "the program is unharmed"),
        ("print i", "i = 3\n", KERNEL),
    ),
    flow(
        "iteration runs forward, or says why it cannot",
        ("break {store}",),
        ("run", KERNEL),
        ("iteration 999999", "iteration 999999 of 1000000", at("store")),
        ("print value", "= 1000203.0"),
        ("iteration 500000", "*** Iteration 500000 has finished", "break {store} if i == 500000", KERNEL),
        n=1_000_000,
    ),
    flow(
        "an iteration that takes another branch is stopped at its end",
        ("break {odd}",),
        ("run", "iteration 1 of 8"),
        ("iteration 2", "iteration 2 of 8", "without coming to line {odd}", "--Return--", KERNEL),
        only="cpu",
        why="on a GPU it has already finished",
    ),
    flow(
        "CPU threads are parked together",
        ("break {first}",),
        ("run", "iteration 0 of 8, thread 0"),
        ("threads", "* thread 0: iteration 0, walk at flow.py:{first}\n  thread 1: iteration 4, walk at"),
        ("until {store}",),
        ("parallel_print value", "tid | value\n  0 | 4.0\n  1 | 8.0\n"),
        ("thread 1", "iteration 4 of 8, thread 1"),
        ("value = 50",),
        ("next", "--Return--"),
        ("print out[4]", "= 50.0"),
        only="cpu",
        why="it counts OpenMP's threads",
    ),
    flow(
        "a CPU thread that has finished says so",
        *stop_at("odd", "i == 1"),
        ("parallel_print i", "  0 | <finished>\n  1 | 1\n"),
        ("thread 0", "*** Thread 0 has finished"),
        n=2,
        only="cpu",
        why="it counts OpenMP's threads",
    ),
    flow(
        "GPU threads of a block are parked together",
        ("break {first}",),
        ("run", "iteration 0 of 64, thread 0 of block 0"),
        ("until {branch}",),
        ("parallel_print i // 32", " 0-31 | 0\n", "32-63 | 1\n"),
        ("divergence", "Warp 0 is converged", "lanes 0-31: walk at flow.py:{branch}"),
        ("cuda thread 0 33", "iteration 33 of 64"),
        ("next", at("odd")),
        ("divergence", "Warp 1 has diverged", "lanes 1,3,5,"),
        ("cuda thread (9,0,0) 0", "*** There is no block"),
        n=64,
        only="gpu",
        why="it needs warps",
    ),
    flow(
        "a warp stays for the lane that meets a condition",
        *stop_at("store", "i == 40"),
        ("parallel_print i // 32", "32-63 | 1\n"),
        ("iteration 41", "iteration 41 of 64"),
        ("print value", "= 245.0"),
        n=64,
        only="gpu",
        why="it needs warps",
    ),
    flow(
        "a million GPU threads fit on a screen",
        ("break {store}",),
        ("run", KERNEL),
        ("threads", "* walk at flow.py:{store}: ", "<not started>: "),
        ("cuda thread 3800 7", "thread 7 of block 3800", at("store")),
        n=1_000_000,
        only="gpu",
        why="it needs blocks",
    ),
    flow(
        "detach lets the program finish",
        ("break {store}",),
        ("run", KERNEL),
        ("detach", "step 2 2580.0\nmoved ", Not("--Return--"), ENDED),
    ),
    flow(
        "restart keeps the breakpoints",
        *stop_at("store", "i == 3"),
        ("restart", "Restarting ", "(1)<module>()", HOST),
        ("run", "iteration 3 of 8", KERNEL),
    ),
    layered(
        "names come from every frame",
        "direct",
        ("tbreak {imported}",),
        ("run", HOST),
        ("break norm.py:11 if step == 2 and round == 20 and label == 'launch' and i == abs(-5)",),
        ("continue", "hit at norm.py:11\n  normalise, iteration 5 of 8", KERNEL),
        ("print $launch, step, round, label, depth", "= (3, 2, 20, 'launch', 0)"),
        ("print rate, only_here", "= (0.5, 41)"),
        ("print history[99], table[199]", "= (99, 199)"),
        ("step = 1", "*** step is the host's"),
        ("max = 1", "*** max is built in"),
        ("up 4",),
        ("print label, depth", "= ('train', 1)"),
        ("up 4", "<module>()"),
        ("print label, round(2.6)", "= ('script', 3)"),
        ("print depth", "*** NameError"),
        ("continue", "sum 32.0", HOST),
    ),
    layered(
        "names and the stack go on into the main thread",
        "thread",
        ("tbreak {imported}",),
        ("run", HOST),
        ("break normalise if step == 1 and round == 10 and i == 2",),
        ("continue", "hit at norm.py:11\n  normalise, iteration 2 of 8", KERNEL),
        ("print $launch, step, history[99], label", "= (2, 1, 99, 'launch')"),
        (
            "bt",
            "#1 launch at norm.py:16\n#2-9 in layers, threading\n"
            "Another thread made the launch. The main thread was then at:\n#10",
            " train at layered.py:{train}\n",
        ),
        ("up 100", "({loop})<module>()"),
        ("print label", "= 'script'"),
        ("continue", "sum 32.0", HOST),
    ),
    layered(
        "library frames fold",
        "direct",
        ("tbreak {imported}",),
        ("run", HOST),
        ("break normalise",),
        ("continue", KERNEL),
        (
            "bt",
            "#0 normalise at norm.py:11\n#1 launch at norm.py:16\n#2-6 in layers\n"
            "#7 train at layered.py:{train}\n#8 <module> at layered.py:{loop}\n",
            Not("thread"),
        ),
        ("up 3",),
        ("bt", "#2 apply at norm.py:5\n#3 call at __init__.py:15\n#4-6 in layers\n#7 train"),
        ("bt all", "#5 call at __init__.py:15\n#6 call at __init__.py:15\n#7 train"),
        ("whereami", Not("Module")),
    ),
    layered(
        "kernels are listed, and places are the same at both prompts",
        "direct",
        ("kernels", "No kernel has been defined yet.\n"),
        ("tbreak {loop} if step == 2",),
        ("run", HOST),
        (
            "kernels",
            "Kernel     Language  Place            Launches\n"
            "twin       PyKokkos  ops/norm.py:5    0\n"
            "normalise  PyKokkos  ops/norm.py:10   2\n"
            "twin       PyKokkos  spare/norm.py:5  0\n"
            "corners    PyKokkos  layered.py:13    0\n",
        ),
        *AMBIGUOUS_PLACES,
        ("break norm.py:11", "layers/ops/norm.py:11\n"),
        ("continue", KERNEL),
        ("kernels mali", "normalise  PyKokkos  ops/norm.py:10  3\n", Not("twin")),
        ("kernels lay*.py", "corners", Not("twin")),
        ("kernels nothing", "No kernel matches 'nothing'.\n"),
        *AMBIGUOUS_PLACES,
        ("break spare/norm.py:6",),
        ("break norm.py:apply",),
        ("break corners",),
        ("break", "layers/spare/norm.py:6\n", "layers/wrappers/norm.py:", "layered.py:{corner}\n"),
        ("break ops/norm.py:nothing", "*** Bad lineno: nothing"),
        ("break nothing.py:twin", "*** 'nothing.py' not found from sys.path"),
    ),
    shapes(
        "a scan stops once an index",
        "scan",
        ("break {accumulate} if i == 9",),
        ("run", "prefix, iteration 9 of 16"),
        ("print acc, last_pass", "= (36.0, True)"),
        ("continue", "sum 680.0", HOST),
    ),
    shapes(
        "a scan stops in both passes on request",
        "scan",
        ("set scan_passes both",),
        ("break {accumulate} if i == 3",),
        ("run", "iteration 3 of 16", "before the final pass"),
        ("print last_pass", "= False"),
        ("condition 1 i == 3 and last_pass",),
        ("continue", "iteration 3 of 16", Not("before the final pass")),
    ),
    shapes(
        "next passes a barrier and a nested reduction",
        "team",
        ("break {pair-row} if team.league_rank() == 2",),
        ("run", "league rank 2 of 4, team thread 0 of 2", "1 other thread hit it at the same moment"),
        ("until {pair-barrier}", "({pair-barrier})pairs()"),
        ("next", "({pair-reduce})pairs()"),
        ("next", "({pair-test})pairs()"),
        ("parallel_print total, team.team_rank()", "0 | (114.0, 0)\n", "1 | (114.0, 1)\n"),
        ("next", "({pair-atomic})pairs()"),
        ("next", "--Return--"),
        ("print sums[2]", "= 114.0"),
        ("continue", "sum 380.0", HOST),
    ),
    shapes(
        "a nested function sees what it captures",
        "team",
        ("break {pair-add} if row == 1 and c == 3",),
        ("run", "pairs, iteration (1, 1)"),
        ("bt", "#0 add at shapes.py:{pair-add}\n#1 pairs at shapes.py:{pair-reduce}\n#2 <module>"),
        ("print row, v[row * width + c]", "= (1, 7.0)"),
        ("up",),
        ("print total", "<not yet assigned>"),
        ("next", "({pair-test})pairs()"),
    ),
    shapes(
        "scratch memory is read and written",
        "scratch",
        ("break {reduce} if row == 1 and team.team_rank() == 0",),
        ("run", "league rank 1 of 4"),
        ("print staged", "staged = [4.0, 5.0, 6.0, 7.0]"),
        ("staged[0] = 104",),
        ("tbreak {write} if row == 1",),
        ("continue", "hit at shapes.py:{write}"),
        ("print total", "= 244.0"),
        only="embedded",
        why=STOCK_LACKS,
    ),
    shapes(
        "an iteration of an MDRangePolicy is a tuple",
        "mdrange",
        ("break {tile}",),
        ("run", "tiles, iteration (0, 0) of (4, 4)"),
        ("iteration 3", "*** An iteration of this launch is named like (0, 0)"),
        ("iteration (3, 2)", "iteration (3, 2) of (4, 4)"),
        ("next",),
        ("print grid[3, 2], grid.shape", "= (32.0, (4, 4))"),
        only="embedded",
        why=STOCK_LACKS,
    ),
    shapes(
        "a functor's fields are attributes of self",
        "functor",
        ("break Scaler.fill if self.factor * i == 6",),
        ("run", "fill, iteration 4 of 16"),
        ("next",),
        ("print self.data[4], self.factor", "= (6.0, 1.5)"),
        only="cpu",
        why="stock PyKokkos makes a functor's views on the host",
    ),
]
