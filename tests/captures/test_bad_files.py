"""Captures that must be refused, with nothing left behind."""

import json
import zipfile

import pytest
from driver import PROGRAMS, run
from pkdb.common import capture_file
from pkdb.common.errors import Refusal

KEPT = PROGRAMS / "captures" / "version_1.zip"


def changed(path, more=None, **manifest):
    with zipfile.ZipFile(KEPT) as kept, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        members = {name: kept.read(name) for name in kept.namelist()}
        members["capture.json"] = json.dumps(json.loads(members["capture.json"]) | manifest)
        for name, contents in (members | (more or {})).items():
            archive.writestr(name, contents)


def flipped(data):
    with zipfile.ZipFile(KEPT) as kept:
        at = kept.getinfo("data/left.npy").header_offset + 60
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(KEPT.read_bytes()[:-200]), "truncated"),
        (lambda path: path.write_bytes(flipped(KEPT.read_bytes())), "damaged"),
        (lambda path: changed(path, {"capture.json": "[]"}), "is no capture"),
        (lambda path: changed(path, version=2, line=None), "replay it with a newer pkdb"),
        (lambda path: changed(path, line="7"), "no valid 'line'"),
        (lambda path: changed(path, script="../other.py"), "lacks its script"),
        (lambda path: changed(path, {"../outside.py": ""}), "leads out of its folder"),
        (lambda path: changed(path, {str(path.parent / "outside.py"): ""}), "leads out of its folder"),
        (lambda path: changed(path, {"data/left.pickle": ""}), "no such file as"),
        (lambda path: changed(path, {"notes.txt": " " * (17 << 20)}), "over 16 MiB of text"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, make, complaint):
    make(tmp_path / "bad.zip")
    with pytest.raises(Refusal, match=complaint):
        capture_file.unpack(str(tmp_path / "bad.zip"), str(tmp_path / "folder"))
    assert {each.name for each in tmp_path.iterdir()} <= {"bad.zip"}


def test_an_oversized_file_is_refused_before_it_is_unpacked(tmp_path):
    changed(tmp_path / "large.zip")
    with zipfile.ZipFile(tmp_path / "large.zip", "a") as archive:
        archive.writestr("data/large.npy", "")
        archive.getinfo("data/large.npy").file_size = 65 << 30
    refused = run("replay", "large.zip", cwd=tmp_path)
    assert (refused.status, refused.output) == (
        1,
        "pkdb: large.zip holds 65.0 GiB, and a capture may hold 64.0 GiB\n",
    )
