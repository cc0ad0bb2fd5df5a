"""A file for each command, which holds the function of the same name."""
