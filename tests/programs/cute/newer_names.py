"""Gives an older CuTe DSL the one name of the newest that the examples use."""
import cutlass

if not hasattr(cutlass, "memory"):
    cutlass.memory = cutlass.utils
