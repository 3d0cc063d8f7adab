"""What the tests of a lean variant are written with, and the memory in which they leave what they find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from pkdb.languages.triton.lean.ptx import Instruction, Unsupported

TABLE = "pkdb_table"
MOST_WORDS = 4096
END = "$pkdb_end"  # the label of the epilogue, by which every thread leaves

# The record, in device memory. It is all zeros until the doorbell, in the host's, has been rung. A key holds
# a program's number inverted, so that the largest key is the lowest program's.
ABORTED = 0  # set once a value has been left out that may steer the kernel
LAPSE = 4  # set if a program has passed more barriers than the race test can count
OUTSIDE = 8  # a key, with the site of an access that was out of bounds in its low half
NOT_FINITE = 16  # keys of programs that have stored such a value, by the low bits of their numbers
PROGRAM_SLOTS = 16
NOTE_COUNT = NOT_FINITE + 8 * PROGRAM_SLOTS
NOTES = NOTE_COUNT + 8  # of `race` and `init`: a class, a key, an address, two stamps and a number
NOTE_WORDS, MOST_NOTES = 6, 4096
BEST_KEYS = NOTES + 8 * NOTE_WORDS * MOST_NOTES  # by class, of which a site has four
MOST_SITES = 2047
RECORD_BYTES = BEST_KEYS + 32 * (MOST_SITES + 1)


class Note(NamedTuple):
    """The best one of its class."""

    key: int
    address: int
    stamp: int
    other: int  # of a race, the other stamp; else the access's width
    kinds: int


class Code:
    """Its registers are named %pkdb_..., and all but those that `keep` declares are for the moment."""

    def __init__(self, has_clusters: bool) -> None:
        self.words: dict[Hashable, int] = {}  # the table's, by meaning
        self.before: dict[Instruction, list[str]] = defaultdict(list)
        self.after: dict[Instruction, list[str]] = defaultdict(list)
        self.instead: dict[Instruction, str] = {}
        self.declarations: list[str] = []
        self.prologue = [
            ".reg .pred %pkdb_p, %pkdb_on, %pkdb_out, %pkdb_go;",
            ".reg .b32 %pkdb_r, %pkdb_s, %pkdb_t, %pkdb_size;",
            ".reg .b64 %pkdb_a, %pkdb_b, %pkdb_c, %pkdb_record, %pkdb_program;",
        ]
        self.closing: list[str] = []  # run by every thread at its end
        self.epilogue: list[str] = []  # run by the threads that have something to tell
        self.news: list[str] = []  # the registers that are not zero in those
        self._grid = "clusterid" if has_clusters else "ctaid"

    def keep(self, name: str, bits: int = 32) -> None:
        """Declares a register that starts as zero."""
        self.prologue.append(f".reg .b{bits} {name}; mov.b{bits} {name}, 0;")

    def word(self, *meaning: Hashable) -> int:
        """Its offset in the table."""
        if meaning not in self.words and len(self.words) == MOST_WORDS:
            raise Unsupported("it has too many arrays")
        return self.words.setdefault(meaning, 8 * len(self.words))

    def read(self, register: str, *meaning: Hashable, bits: int = 64) -> str:
        return f"ld.const.b{bits} {register}, [{TABLE}+{self.word(*meaning)}];"

    def program(self) -> str:
        """Puts the program's number, in row-major order, in %pkdb_program."""
        text = f"mov.u32 %pkdb_r, %{self._grid}.x; cvt.u64.u32 %pkdb_program, %pkdb_r;"
        for axis in "yz":
            text += (
                f"mov.u32 %pkdb_r, %n{self._grid}.{axis}; cvt.u64.u32 %pkdb_b, %pkdb_r;"
                f"mov.u32 %pkdb_r, %{self._grid}.{axis}; cvt.u64.u32 %pkdb_c, %pkdb_r;"
                "mad.lo.u64 %pkdb_program, %pkdb_program, %pkdb_b, %pkdb_c;"
            )
        return text

    def ring(self) -> str:
        return self.read("%pkdb_a", "doorbell") + "st.volatile.global.u32 [%pkdb_a], 1;"

    def declare_note(self) -> None:
        """Of the function that enters a note, unless one of its class has a better key."""
        names = ("key", "address", "me", "other", "number")
        stores = "".join(
            f"st.global.u64 [at+{NOTES + 8 * place}], {name};" for place, name in enumerate(names, 1)
        )
        parameters = ", ".join(f".param .b64 given_{name}" for name in names)
        self.declarations.append(f"""
        .func pkdb_note(.param .b32 given_class, {parameters}) {{
        .reg .pred p; .reg .b32 class, count; .reg .b64 record, at, best, %pkdb_a, {", ".join(names)};
        ld.param.b32 class, [given_class];
        {"".join(f"ld.param.b64 {name}, [given_{name}];" for name in names)}
        {self.read("record", "record")} mad.wide.u32 at, class, 8, record;
        ld.volatile.global.u64 best, [at+{BEST_KEYS}]; setp.ge.u64 p, best, key; @p ret;
        atom.global.max.u64 best, [at+{BEST_KEYS}], key; setp.ge.u64 p, best, key; @p ret;
        atom.global.add.u32 count, [record+{NOTE_COUNT}], 1; setp.ge.u32 p, count, {MOST_NOTES}; @p ret;
        mad.wide.u32 at, count, {8 * NOTE_WORDS}, record; cvt.u64.u32 best, class;
        st.global.u64 [at+{NOTES}], best;
        {stores} {self.ring()} ret;
        }}""")

    def ending(self) -> str:
        """The text after the kernel's last instruction."""
        gathered = "".join(f"or.b32 %pkdb_r, %pkdb_r, {each};" for each in self.news)
        head = f"{END}: {' '.join(self.closing)} mov.b32 %pkdb_r, 0; {gathered}"
        head += "setp.eq.u32 %pkdb_p, %pkdb_r, 0; @%pkdb_p ret;"
        common = self.read("%pkdb_record", "record") + self.program()
        return "\n".join([head, common, *self.epilogue, self.ring(), "ret;"])

    def replacements(self) -> dict[Instruction, str]:
        changed = self.before.keys() | self.after.keys() | self.instead.keys()
        return {
            each: " ".join([*self.before[each], self.instead.get(each) or each.written(), *self.after[each]])
            for each in changed
        }
