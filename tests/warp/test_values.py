from driver import PROGRAMS, line_of

VALUES = PROGRAMS / "warp" / "values.py"


def value(pkdb, expression):
    return pkdb.send(f"p {expression}").removeprefix(f"{expression} = ").partition("\n  (type: ")[0]


def test_each_kind_of_variable_is_read_and_assigned(start, device):
    pkdb = start(VALUES, device)
    pkdb.send(f"break {line_of(VALUES, 'noted')} if i == 1 and j == 2 and force[2] < 0 and k == 0")
    stop = pkdb.send("continue")
    assert "kinds, iteration (1, 2) of (2, 3)" in stop and "slow" not in stop
    walked = [pkdb.send("next").splitlines()[-1].partition("  # ")[2] for _ in range(7)]
    assert walked == ["unrolled", "", "skipped", "unrolled", "", "noted", "unrolled"]
    pkdb.send(f"until {line_of(VALUES, 'all')}")
    for expression, expected in {
        "force * 2": "[0.5, 0.0, -40.0]",
        "turn.w": "1.0",
        "(frame @ frame).tolist()": "[[862.0, 903.0], [946.0, 991.0]]",
        "body": "body(mass=2.0, position=[1.0, 0.0, 0.0])",
        "world.bodies[1]": "(mass=2.0, position=[1.0, 0.0, 0.0])",
        "world.bodies[0].mass": "1.0",
        "frames.shape, row[2, 1, 0]": "((2, 3, 2, 2), 22.0)",
        "half, halves[0]": "(2.5, 0.5)",
        "history": "[2, 0, 22]",
        "state != 7": "True",  # wp.randu has changed it in place.
        "gain": "0.25",  # Its closure's function has returned.
    }.items():
        assert value(pkdb, expression) == expected
    assert "late = <not yet assigned>" in pkdb.send("locals")
    assert "*** k is read-only" in pkdb.send("k = 1")  # Warp has unrolled its loop.
    for statement in ("force = [1, 2, 3]", "body.position.y = 10", "history[2] = 100", "half = 1000"):
        assert pkdb.send(statement) == ""

    pkdb.send(f"break {line_of(VALUES, 'tiles')} if i == 1")
    assert "last [24.0, 112.0, 1003.0]" in pkdb.send("continue")
    assert value(pkdb, "flipped.tolist()") == "[[8.0, 12.0], [9.0, 13.0], [10.0, 14.0], [11.0, 15.0]]"
    if device == "cpu":
        assert value(pkdb, "bool((block == a[2:]).all())") == "True"
        pkdb.send("block[0, 0] = 100")
        assert "sums [28.0, 184.0]" in pkdb.send("continue")
