import pdb

size = 1
pdb.set_trace(commands=["p size", "# a remark", "next", "next", "p 'given', size", "break 9"])
size += 1
size += 2
breakpoint(commands=["size = 10", "continue"])
size += 3
size += 4
print(size)
