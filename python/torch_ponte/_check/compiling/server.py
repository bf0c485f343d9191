"""The process of a chip's compiler. It answers each line, a module's path, with one of JSON."""

import json
import os
import sys
import time
from pathlib import Path

from ... import _bridge


def serve(chip: int) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # a compiler may print
    try:
        compiler = _bridge.ChipCompiler(chip, [x for x in sys.path if os.path.isabs(x)])
    except RuntimeError as error:
        print(json.dumps({"error": str(error)}), file=answers)
        return
    print("{}", file=answers)
    for line in sys.stdin:
        module, start = Path(json.loads(line)), time.perf_counter()
        try:
            needed = compiler.compile(
                module.read_bytes(), module.with_suffix(".options").read_bytes()
            )
            answer = json.dumps({"seconds": time.perf_counter() - start, "bytes_needed": needed})
        except RuntimeError as error:
            answer = json.dumps({"error": str(error).removeprefix("refused: ")})
        print(answer, file=answers)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
