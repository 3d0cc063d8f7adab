"""Triton kernels that Inductor or Helion has written: their lines and their arrays in the user's terms."""
