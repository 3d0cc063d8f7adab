"""The pytest plugin. `plugin.py` is all that pytest loads unless one of its options is given."""
