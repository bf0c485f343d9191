"""PyTorch's own test databases, run on the device and compared with the CPU.

`operators`, `modules` and `optimizers` turn each entry of a database into `cases`. `judge` runs
them, `compare` says how two outcomes differ, and `exceptions` lists where they may. `workers` keeps
a crash from ending the `sweep`. `record` merges its results, and those of `features`, into the data
that `page` publishes and that `recheck` holds the device to.
"""

import os

TARGET = os.environ.setdefault("PONTE_TARGET", "host").strip().lower()
