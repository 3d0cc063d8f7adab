"""A breakpoint's condition, from its text to the tests that a kernel makes. It means what `print` means.

    text -- parser --> a tree with terms -- trial --> whether this launch can hit at all
                            |
                         folding
                            v
                   a tree with constants -- a language's own emitter, such as Triton's `filters` for tiles
                            |
                          guards
                            v
         one with the kernel's arithmetic -- bytecode --> instructions for a thread's probe
                                          -- ranges ----> bounds that any gate can test, with no new build

A *term* is a largest part of the condition that names nothing of the kernel's. What an emitter cannot compute
it leaves to the evaluator, in that place alone, so the rest of the condition still filters.
"""
