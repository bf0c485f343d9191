"""`ponte check` and `torch_ponte.check`: what a chip would do to a program."""
