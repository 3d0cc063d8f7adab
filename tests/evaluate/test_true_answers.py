"""An expression over host variables means at a kernel stop what it does at the host prompt, or fails."""

import random

import pytest
from backends import only_on
from driver import PROGRAMS, line_of

PROGRAM = PROGRAMS / "kokkos" / "host_objects.py"

pytestmark = only_on(runtime="embedded", space="OpenMP")

ARRAYS = ["buf", "same", "a", "b", "table", "cube", "fixed", "nested[1][0]"]
VIEWS = ["{}", "{}", "{}[1:]", "{}[::-2]", "{}.T", "{}[None]", "np.flip({})", "{}.squeeze()", "{}.copy()"]
OF_ARRAYS = [
    *("np.shares_memory({}, {})", "np.may_share_memory({}, {})", "{}.base is buf", "{}.base is None"),
    *(f"{{}}.flags.{name}" for name in ("c_contiguous", "f_contiguous", "writeable", "aligned")),
    *("{}.strides", "{}.shape", "{}.ravel('K').tolist()", "{}.tobytes('A')", "float({}.sum())"),
    *("kind_of({})", "np.array({}).flags.f_contiguous", "{}.swapaxes(0, -1).tolist()"),
]
OBJECTS = [
    *("old", "new", "twin", "long", "nan", "loop", "loop[1]", "settings", "settings.history", "buf", "same"),
    *("nested[0]", "nested[1][1]", "nested[2]['new']", "nested[3]", "nested[2]['deep'][0][0][0][0]"),
    *("tally", "groups", "groups['a']", "ordered", "reordered", "recent", "fallback", "doubling", "a.base"),
]
OF_OBJECTS = ["{} is {}", "id({})", "id({}) == id({})", "len({})", "kind_of({})", "isinstance({}, dict)"]
OF_OBJECTS += ["type({})", "type({}) is type({})", "{} == {}", "[*{}][-1:]", "str({})[:40]", "{} in [{}]"]

MUST_WORK = [
    *("old is new", "old is twin", "a.base is buf", "a[1:].base is buf", "buf[1:].base is buf"),
    *("buf.flags.owndata, a.flags.owndata", "a.ctypes.data, b[2:].ctypes.data", "id(old), id(buf)"),
    *("np.shares_memory(a, b), np.shares_memory(buf[::2], buf[1::2])", "table.flags.f_contiguous"),
    *("fallback['z']", "doubling.count(1)", "np.shares_memory(np.asarray(a), b)", "square", "str(settings)"),
    *("(square * square).tolist(), (square**2).tolist(), square[0].shape", "nan in nested[1]"),
    *("tally['z'], tally.most_common(2), tally - tally", "ordered == reordered", "recent.maxlen"),
    *(
        "groups.default_factory(), groups['a']",
        "loop[1] is loop",
        "hasattr(settings, 'size')",
        "settings.size",
    ),
]


def random_expressions(seed, count):
    pick = random.Random(seed).choice
    for _ in range(count):
        arrays = (pick(VIEWS).format(pick(VIEWS).format(pick(ARRAYS))) for _ in range(2))
        yield pick(OF_ARRAYS).format(*arrays)
        yield pick(OF_OBJECTS).format(pick(OBJECTS), pick(OBJECTS))


@pytest.fixture
def pkdb(start, backend):
    """At the launch's line. `continue` leads into the kernel, before it has written anything."""
    pkdb = start(*backend.options, PROGRAM, env={"OMP_NUM_THREADS": "1"})
    for command in (f"break {line_of(PROGRAM, 'launch')}", f"break {line_of(PROGRAM, 'kernel')}", "continue"):
        pkdb.send(command)
    return pkdb


def test_the_same_answer_or_an_error(pkdb, backend):
    expressions = [*MUST_WORK, *random_expressions(seed=1, count=600)]
    at_host = [pkdb.send(f"!print(repr(({each})))") for each in expressions]
    pkdb.send("continue")
    assert pkdb.prompt == backend.prompt
    refused = 0
    for expression, expected in zip(expressions, at_host, strict=True):
        answer = pkdb.send(f"!print(repr(({expression})))")
        if answer.startswith("*** ") and expression not in MUST_WORK:
            refused += not expected.startswith("*** ")
        else:
            assert answer == expected, expression
    assert refused < len(expressions) // 100


def test_the_kernels_views_know_where_they_lie(pkdb):
    pkdb.send("continue")
    facts = "np.shares_memory(src, dst), m.flags.f_contiguous, dst.ctypes.data - src.ctypes.data"
    assert pkdb.send(f"!{facts}, np.shares_memory(m, table), np.shares_memory(m, a)") == (
        "(True, True, 8, True, False)\n"
    )
    assert pkdb.send("square[0, 1] = 9") == ""
    assert pkdb.send("!square.tolist()") == "[[1, 9], [3, 4]]\n"
