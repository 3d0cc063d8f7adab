"""How pkdb reaches the program's child processes. agent/joining.py says how one then joins the run.

A forked child has all that it needs. Any other Python finds `startup/sitecustomize.py` on its PYTHONPATH;
or, if that is ignored or has been replaced, `pkdb-children.pth` in an environment where pkdb is installed.
It loads the agent when it first imports a kernel framework. A child that cannot is noticed from outside
(src/supervisor/descendants.hpp).

A child may be another Python than pkdb's, with another pkdb or none. So this package is loaded there
under a name of its own, imports pkdb's modules only by relative names, and keeps to Python 3.9's library.
"""
