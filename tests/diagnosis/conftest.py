import lzma
import re
import shutil

import driver
import pytest
from driver import EXAMPLES, PROGRAMS, ROOT

RECORDINGS = ROOT / "tests" / "recordings"


@pytest.fixture
def gpu_run(tmp_path, monkeypatch):
    """Gives a GPU test a short patience, and shows the end of the debugger's conversation if it fails."""
    monkeypatch.setattr(driver, "PATIENCE", 60)
    log = tmp_path / "mi.log"
    monkeypatch.setenv("PKDB_MI_LOG", str(log))
    yield
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    noise = re.compile(r'< (\(|=|\*running|~"(\[New|SIG|CUDA_EXC|EXC_))')
    for line in [line for line in lines if not noise.match(line)][-90:]:
        print(re.sub(r"hdr=\[.*?\],", "", line)[:500])


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """Unpacks a core that was recorded on an H100, with its source and PTX beside it."""
    if shutil.which("cuda-gdb") is None:
        pytest.skip("cuda-gdb is not installed")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def unpack(name):
        folder = tmp_path / 'a "job" dir'
        folder.mkdir(exist_ok=True)
        core = folder / f"{name}.core"
        core.write_bytes(lzma.decompress((RECORDINGS / f"{name}.core.xz").read_bytes()))
        for source in (EXAMPLES, PROGRAMS / "gpu", RECORDINGS):
            for suffix in ("py", "cu", "ptx"):
                if (source / f"{name}.{suffix}").exists():
                    shutil.copy(source / f"{name}.{suffix}", folder)
        return core

    return unpack
