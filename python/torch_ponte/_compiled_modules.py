"""How a check learns which module a compiled graph's operator came from. No hook runs there."""

from collections.abc import Callable

# From the outermost inwards: each one's path, as in named_modules(), and its type's name.
Modules = tuple[tuple[str, str], ...]

# Called before each operator, and with no modules after a graph's last.
followers: list[Callable[[Modules, tuple[str, int] | None], None]] = []
