"""Writes GPU cores in the format of the toolkit's cudacoredump.h, so that real cuda-gdb has warps to show.

These cores are synthetic: the cubin is a real compiler's, but no GPU ever was in the state they describe.
They test pkdb's dealings with cuda-gdb and its reading of the answers, and say nothing about the hardware.
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path

BASE = 0x7F00_0010_0000  # where the code is loaded
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, ASSERT = 14, 6, 12

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_USER = 0x8000_0000
_SMS, _WARPS_PER_SM, _REGISTERS = 132, 64, 32


@dataclass
class Warp:
    offset: int  # in the kernel
    registers: dict[str, int] = field(default_factory=dict)  # "R0", "UR6"
    exception: int = 0
    error_offset: int | None = None
    returns_to: int | None = None  # then `offset` is in a function that the kernel has called


@dataclass
class Block:
    warps: list[Warp]
    shared: dict[int, int] = field(default_factory=dict)  # 64-bit words by address
    index: int = 0


def relocated(cubin: bytes) -> tuple[bytes, dict[str, int]]:
    """The image as the driver leaves it after loading, and its functions' addresses."""
    image = bytearray(cubin)
    (table,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    sections = [list(_SECTION.unpack_from(image, table + 64 * i)) for i in range(count)]
    free = BASE
    for i, section in enumerate(sections):
        if section[2] & 4:  # code
            section[3], free = free, free + section[5] + 0x1000
            _SECTION.pack_into(image, table + 64 * i, *section)
    symbols = next(section for section in sections if section[1] == 2)
    values, addresses = [], {}
    for at in range(symbols[4], symbols[4] + symbols[5], _SYMBOL.size):
        name, info, other, index, value, size = _SYMBOL.unpack_from(image, at)
        value += sections[index][3] if index < count else 0
        _SYMBOL.pack_into(image, at, name, info, other, index, value, size)
        values.append(value)
        addresses[cubin[sections[symbols[6]][4] + name :].partition(b"\0")[0].decode()] = value
    for section in sections:
        if section[1] == 4 and not sections[section[7]][2] & 4:
            for offset, _, symbol, addend in struct.iter_unpack("<QIIq", cubin[section[4] :][: section[5]]):
                struct.pack_into("<Q", image, sections[section[7]][4] + offset, values[symbol] + addend)
    return bytes(image), addresses


class _Writer:
    def __init__(self) -> None:
        self.strings = bytearray(b"\0")
        self.body = bytearray()
        self.headers = [bytes(64)]

    def string(self, text: str) -> int:
        self.strings += text.encode() + b"\0"
        return len(self.strings) - len(text) - 1

    def add(self, name: str, kind: int, rows: list[bytes] | bytes, link: int = 0, info: int = 0) -> int:
        data, size = (rows, 0) if isinstance(rows, bytes) else (b"".join(rows), len(rows[0]))
        header = (self.string(name), kind, 0, 0, 64 + len(self.body), len(data), link, info, 1, size)
        self.headers.append(_SECTION.pack(*header))
        self.body += data + bytes(-len(data) % 8)
        return len(self.headers) - 1

    def finish(self) -> bytes:
        for name in (".strtab", ".shstrtab"):
            names = self.add(name, 3, bytes(self.strings) + name.encode() + b"\0")
        count = len(self.headers)
        if count >= 0xFF00:  # ELF keeps large numbers in the first section's header
            self.headers[0], count, names = _SECTION.pack(0, 0, 0, 0, 0, count, names, 0, 0, 0), 0, 0xFFFF
        fields = (4, 190, 1, 0, 0, 64 + len(self.body), 0, 64, 0, 0, 64, count, names)
        header = b"\x7fELF\2\1\1\x33\7".ljust(16, b"\0") + struct.pack("<HHIQQQIHHHHHH", *fields)
        return header + self.body + b"".join(self.headers)


def write_core(
    path: Path,
    cubin: bytes,
    kernel: str,
    blocks: list[Block],
    grid: int = 0,
    parameters: bytes = b"",
    cluster: int = 0,
    exited: Warp | None = None,
) -> Path:
    """`exited` has faulted on the last SM, and is gone."""
    image, addresses = relocated(cubin)
    entry, out = addresses[kernel], _Writer()
    names = map(out.string, ("Synthetic GPU", "GH100", "sm_90"))
    device = struct.pack("<3Q14I", *names, 0, 0, 0, _SMS, _WARPS_PER_SM, 32, 255, 8, 9, 0, 16, 0, 63, 8)
    devices = out.add(".cudbg.devtbl", _USER + 9, [device])
    context = struct.pack("<4Q2I", 1, 0x7E00_0000_0000, 0x7D00_0000_0000, 0, 0, 1)
    contexts = out.add(".cudbg.ctxtbl.dev0", _USER + 10, [context], devices)
    modules = out.add(".cudbg.modtbl.dev0.ctx0", _USER + 16, [struct.pack("<Q", 2)], contexts)
    out.add(".cudbg.relfimg.dev0.ctx0", _USER + 7, image, modules)
    shape = (grid or len(blocks), 1, 1, 32 * len(blocks[0].warps), 1, 1)
    in_cluster = (cluster, 1, 1) if cluster else (0, 0, 0)
    row = struct.pack(
        "<7Q16I", 1, 1, 3, entry, 2, 0, 0x210, 2, 0, 2, _REGISTERS, *shape, 0, 1, *in_cluster, 0
    )
    grids = out.add(".cudbg.gridtbl.dev0", _USER + 12, [row], devices)
    if parameters:
        out.add(".cudbg.param.dev0.grid0", _USER + 18, parameters, grids)
    rows = [struct.pack("<I44x", i) for i in range(_SMS)]
    if exited is not None:
        rows[-1] = struct.pack("<I4x2IQ24x", _SMS - 1, exited.exception, 1, entry + exited.offset)
    sms = out.add(".cudbg.smtbl.dev0", _USER + 11, rows, devices)
    for sm in range(min(_SMS, len(blocks))):
        resident = blocks[sm::_SMS]
        rows = [
            struct.pack("<QI12xI12x3I4x", 1, block.index, block.index // (cluster or 1), *in_cluster)
            for block in resident
        ]
        table = out.add(f".cudbg.ctatbl.dev0.sm{sm}", _USER + 13, rows, sms, sm)
        for slot, block in enumerate(resident):
            _add_block(out, f"dev0.sm{sm}.cta{slot}", block, entry, table, slot)
    path.write_bytes(out.finish())
    return path


def _add_block(out: _Writer, name: str, block: Block, entry: int, table: int, slot: int) -> None:
    shared = bytearray(max(block.shared, default=0) + 8)
    for address, word in block.shared.items():
        struct.pack_into("<Q", shared, address, word)
    out.add(f".cudbg.shared.{name}", _USER + 4, bytes(shared), table, slot)
    rows = []
    for number, warp in enumerate(block.warps):
        faulted = warp.error_offset is not None
        masks = (slot * len(block.warps) + number, 2**32 - 1, 2**32 - 1)
        error = entry + (warp.error_offset or 0) if faulted else 0
        rows.append(struct.pack("<Q8I", error, *masks, 0, faulted, 0, _REGISTERS, 0))
    warps = out.add(f".cudbg.wptbl.{name}", _USER + 14, rows, table, slot)
    for number, warp in enumerate(block.warps):
        place, depth = f"{name}.wp{number}", int(warp.returns_to is not None)
        uniform = struct.pack("<63I", *(warp.registers.get(f"UR{i}", 0) for i in range(63)))
        out.add(f".cudbg.uregs.{place}", _USER + 19, uniform, warps, number)
        out.add(f".cudbg.upred.{place}", _USER + 20, bytes(32), warps, number)
        pc = (entry + warp.offset, warp.offset)
        rows = [
            struct.pack("<2Q8I", *pc, lane, 32 * number + lane, 0, 0, warp.exception, depth, 0, 0)
            for lane in range(32)
        ]
        lanes = out.add(f".cudbg.lntbl.{place}", _USER + 15, rows, warps, number)
        # Only the first lane has registers, which keeps a core of every SM small.
        own = struct.pack(f"<{_REGISTERS}I", *(warp.registers.get(f"R{i}", 0) for i in range(_REGISTERS)))
        out.add(f".cudbg.regs.{place}.ln0", _USER + 5, own, lanes)
        out.add(f".cudbg.pred.{place}.ln0", _USER + 17, bytes(32), lanes)
        if warp.returns_to is not None:
            call = struct.pack("<2Q2I", warp.returns_to, entry + warp.returns_to, 0, 0)
            out.add(f".cudbg.bt.{place}.ln0", _USER + 8, [call], lanes)
