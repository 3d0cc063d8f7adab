"""`diverge`: the first statement at which two runs of a launch differ."""
