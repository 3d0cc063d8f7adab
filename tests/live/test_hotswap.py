"""hotswap, launches and the profile."""

import re

from driver import EXAMPLES, PROGRAMS, line_of, run

SITES = PROGRAMS / "live" / "sites.py"
UNSWAPPED = "return=1 loop=3 long=1 pair=[1, 1] wrapped=1 method=1"
EMBEDDED = ("--runtime", "embedded")


def at(marker):
    return line_of(SITES, marker)


def test_a_rule_given_before_the_kernels_exist_holds_everywhere(backend):
    commands = ["hotswap one ten", "swap_kernels once twice", "run", "continue"]
    output = run(*backend.options, SITES, *backend.arguments, commands=commands).output
    assert "return=10 loop=30 long=10 pair=[10, 10] wrapped=10 method=2" in output
    assert "never used" not in output


def test_a_rule_for_a_call_site_holds_only_there(backend):
    rules = [f"hotswap one ten {at(each)}" for each in ("returning", "long", "second of a pair", "wrapped")]
    output = run(*backend.options, SITES, *backend.arguments, commands=[*rules, "run"]).output
    assert "return=10 loop=3 long=10 pair=[1, 10] wrapped=10 method=1" in output


def test_rules_are_listed_and_cleared(start):
    pkdb = start(*EMBEDDED, SITES)
    assert pkdb.send("hotswap") == "No kernel is swapped.\n"
    loop = f"Hotswap 2: one -> ten at sites.py:{at('loop')}\n"
    assert (
        pkdb.send("hotswap Counter.once Counter.twice")
        == "Hotswap 1: Counter.once -> Counter.twice everywhere\n"
    )
    assert pkdb.send(f"hotswap one ten sites.py:{at('loop')}") == loop
    assert pkdb.send("hotswap").endswith(loop)
    pkdb.send(f"break {at('loop')}")
    pkdb.send("run")
    pkdb.send("continue")
    assert "no hotswap 7" in pkdb.send("hotswap clear 7")
    assert pkdb.send("hotswap clear 2") == "Cleared h" + loop[1:]
    pkdb.send("clear 1")
    assert "return=1 loop=12 long=1 pair=[1, 1] wrapped=1 method=2" in pkdb.send("continue")
    assert pkdb.send("hotswap clear").startswith("Cleared hotswap 1")
    assert pkdb.send("hotswap") == "No kernel is swapped.\n"


def test_a_breakpoint_in_the_replacement_stops_and_rules_change_at_a_kernel_prompt(start, backend):
    pkdb = start(*backend.options, SITES, *backend.arguments)
    pkdb.send("hotswap alias ten")
    pkdb.send(f"tbreak {at('in ten')}")
    assert f"breakpoint hit at sites.py:{at('in ten')}\n  ten, iteration 0" in pkdb.send("run")
    assert re.search(
        rf"1 +ten +{backend.space} +\[0, 1\) +sites.py:{at('returning')} +\(running\)", pkdb.send("launches")
    )
    pkdb.send("hotswap clear")
    pkdb.send(f"hotswap one ten {at('long')}")
    assert "return=10 loop=3 long=10 pair=[1, 1]" in pkdb.send("continue")


def test_what_cannot_fit_is_refused_at_once(start):
    pkdb = start(*EMBEDDED, "-c", f"break {at('first')}", "-c", "run", SITES)
    for command, complaint in [
        ("hotswap one wants_more", "the launch has nothing for the parameter w"),
        ("hotswap wants_more one", "one has no parameter w"),
        ("hotswap one wants_a_matrix", "v has another type"),
        ("hotswap one Counter.twice", "a functor's method"),
        ("hotswap one returning", "returning is not a kernel"),
        ("hotswap one", "Usage"),
        ("hotswap one ten(", "is not a kernel's name"),
        ("hotswap one ten nowhere", "is not a call site"),
        ("hotswap one ten 9999", "is not a call site: End of file"),
        ("hotswap one ten 2000", "End of file"),
    ]:
        assert re.match(rf"\*\*\* .*{complaint}", pkdb.send(command)), command
    assert pkdb.send("hotswap") == "No kernel is swapped.\n"
    assert UNSWAPPED in pkdb.send("continue")


def test_a_bad_rule_is_found_by_the_first_launch_and_the_program_goes_on(backend):
    rules = [
        "hotswap one wants_more",
        f"hotswap one broken {at('long')}",
        "hotswap once nothing",
        "hotswap on ten",
    ]
    result = run(*backend.options, SITES, *backend.arguments, commands=[*rules, "run", "hotswap"])
    assert result.status == 0
    assert UNSWAPPED in result.output
    assert result.output.count("Cannot swap one for wants_more: the signature does not fit") == 1
    assert re.search(r"Cannot swap one for broken: .*sites.py:\d+: .*missing'? is not defined", result.output)
    assert "no kernel named nothing" in result.output
    assert "hotswap 4 was never used" in result.output
    assert result.output.count("Hotswap 1: ") == result.output.count("Hotswap 2: ") == 1


def test_launches_lists_the_latest_in_order(start):
    pkdb = start(*EMBEDDED, SITES)
    assert pkdb.send("launches") == "No kernel has been launched yet.\n"
    pkdb.send("run")
    assert [line.split() for line in pkdb.send("launches 2").splitlines()] == [
        ["Num", "Kernel", "Space", "Range", "Call", "site"],
        ["8", "one", "OpenMP", "[0,", "1)", f"sites.py:{at('returning') + 4}"],
        ["9", "once", "OpenMP", "[0,", "1)", f"sites.py:{at('returning') - 4}"],
    ]
    assert "Usage" in pkdb.send("launches none")


def test_the_profile_is_shown_at_exit(backend):
    output = run(*backend.options, "--profile", "--batch", SITES, *backend.arguments).output
    table = output.partition(UNSWAPPED)[2]
    assert re.search(rf"\n  one +{backend.space} +8( +[\d.]+ m?s){{3}}\n", table)
    assert re.search(rf"\n  once +{backend.space} +1 ", table)
    assert "suddenly" not in table


def test_the_profile_counts_from_when_it_is_set_and_survives_quitting_in_a_kernel(start):
    pkdb = start(*EMBEDDED, "-c", "break 28", "-c", "run", EXAMPLES / "variants.py")
    assert pkdb.send("set profile on") == "profile: on\n"
    pkdb.send("break scale")
    pkdb.send("continue")
    assert re.fullmatch(
        r"Kernel profile:\n.*\n  scale +OpenMP +1 +- +- +- +\(1 not timed\)\n", pkdb.send("quit")
    )
