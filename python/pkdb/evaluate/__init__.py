"""Python expressions over a stopped program's values. `worker` is the process; the rest are its parts."""
