"""What pkdb does in the program's child processes, which it does not debug.

A child gets the embedded runtime if its parent would. And while a check or a kernel breakpoint is set, it
counts its launches where the parent can read them, so that no kernel passes for checked unseen.

A forked child has all that it needs. Any other Python finds `startup/sitecustomize.py` on its PYTHONPATH;
or, if that is ignored or has been replaced, `pkdb-children.pth` in an environment where pkdb is installed. A
child that neither can reach is noticed from outside (src/supervisor/descendants.hpp).

A child may be another Python than pkdb's, with another pkdb or none. So this package is loaded there
under a name of its own, imports pkdb's modules only by relative names, and keeps to Python 3.9's library.
"""
