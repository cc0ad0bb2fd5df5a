"""Each command is a function under its flags. Its docstring is its help."""
