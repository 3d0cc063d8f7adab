"""What must hold of going back in any language."""

import random
import re

NOTE = "  An array's contents are the present's, and not those of this moment.\n"


def result_in(output):
    return re.search(r"^result .*", output, re.M)[0]


def walk_there_and_back(pkdb, names, iterations, seed, rounds=3):
    """From a kernel stop, which it leaves at another: random steps forward and back, and random rewinds."""
    choose = random.Random(seed)

    def state(place):
        return place.splitlines()[-2:], [pkdb.send(f"p {name}") for name in names]

    for _ in range(rounds):
        passed = [state(pkdb.send(f"rewind {choose.choice(iterations)}"))]
        for _ in range(choose.randint(3, 14)):
            passed.append(state(place := pkdb.send(choose.choice(["next", "step", "step"]))))
            if "--Return--" in place:
                break
        assert len({repr(each) for each in passed}) > 2
        assert [state(pkdb.send("back")) for _ in passed[1:]] == passed[-2::-1]
        assert pkdb.send("back") == "*** This is the iteration's first statement\n"
