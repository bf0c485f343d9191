"""`ponte check --compile`: a program's graphs, and what the chip's own compiler makes of them."""
