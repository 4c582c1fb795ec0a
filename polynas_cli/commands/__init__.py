"""A file for each command. Its function `main` has the flags and the help."""
