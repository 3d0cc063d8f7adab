"""IPython and Jupyter: `%load_ext pkdb`, and then `%%pkdb` to debug one cell in its own process."""
