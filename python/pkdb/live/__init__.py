"""Live code: hotswap, reload, side-by-side launches and the profile, for any kernel language."""
