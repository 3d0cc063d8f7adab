"""Shows that two builds run at the same time, without timing them."""

import os


def meeting_place(folder, program, is_a_build):
    """Stands in for the program. Its first build waits until a second has begun. Each is counted."""
    os.mkfifo(folder / "meeting")
    script = folder / os.path.basename(program)
    script.write_text(
        f"""#!/bin/sh
case "$*" in {is_a_build})
    echo >>{folder}/builds
    if mkdir {folder}/first 2>/dev/null; then cat {folder}/meeting
    elif mkdir {folder}/second 2>/dev/null; then : >{folder}/meeting; fi
esac
exec {program} "$@"
"""
    )
    script.chmod(0o755)
    return str(script)
