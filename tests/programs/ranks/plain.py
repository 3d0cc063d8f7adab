"""Needs no library to know its rank. With an argument, rank 1 exits with that status."""
import os
import sys

rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"])
parity = rank % 2
for turn in range(2):
    square = rank * rank + turn  # turn
sys.exit(int(sys.argv[1]) if sys.argv[1:] and rank == 1 else 0)  # exit
