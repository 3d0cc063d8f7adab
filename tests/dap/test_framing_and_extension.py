import json
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import fuzzing
from driver import ROOT


def test_fuzz_the_framing(tmp_path):
    bodies = [
        {"command": "launch", "arguments": {"program": "é.py", "args": ["a"]}},
        {"command": "setBreakpoints", "arguments": {"source": {"path": "/a"}, "breakpoints": [{"line": 3}]}},
    ]
    texts = [json.dumps({"seq": 1, "type": "request"} | body).encode() for body in bodies]
    sample = tmp_path / "sample"
    sample.write_bytes(b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(text), text) for text in texts * 2))
    assert min(fuzzing.fuzz("dap", [sample], 4000, tmp_path)) > 10


def test_one_command_packs_the_extension(tmp_path):
    packed = tmp_path / "pkdb.vsix"
    subprocess.run([sys.executable, ROOT / "editors/vscode/pack.py", packed], check=True)
    with zipfile.ZipFile(packed) as archive:
        package = json.loads(archive.read("extension/package.json"))
        identity = ElementTree.fromstring(archive.read("extension.vsixmanifest")).find(".//{*}Identity")
        types = {
            each.get("Extension") for each in ElementTree.fromstring(archive.read("[Content_Types].xml"))
        }
        names = archive.namelist()
    assert (identity.get("Id"), identity.get("Version")) == (package["name"], package["version"])
    assert f"extension/{package['main']}" in names
    assert {"." + name.rpartition(".")[2] for name in names} - {".xml"} <= types
    assert package["contributes"]["debuggers"][0]["type"] == "pkdb"
