"""Builds the debug variant of a Triton or Gluon kernel. Importing any of it imports Triton.

Triton's own code generator walks the unchanged source, and a subclass (`generator`) puts a gate before each
statement. The gates are made of Triton's operations, so its compiler gives them their barriers on any target.
Only the nap, the fence, parking and the copying of tiles are assembly. src/probe/gates.hpp has the protocol.
"""
