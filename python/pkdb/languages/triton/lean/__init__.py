"""The lean variant of a Triton or Gluon kernel: its own PTX, with tests round its accesses to memory.

Triton has made every choice by then. So the variant has the ordinary kernel's layouts, pipelining, barriers
and bits, and only ptxas runs to build it. What each test is to look for comes from a table in constant
memory, so one build serves any set of the checks.

It cannot stop, and knows no variable. It leaves out an access that is out of bounds, and notes what has
failed. Only then is the launch repeated in the debug variant, which stops at the finding: see `repeating`.
"""
