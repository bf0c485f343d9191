"""How many devices of each kind a program needs, and how quick its step could be at best."""

import math

from .chips import Model
from .observe.memory import ACTIVATIONS, STATE, MemoryLog, Moment
from .schema import Capacity, Step


def _devices_for(moment: Moment, is_sharded: bool, ranks: int, memory_bytes: int) -> float:
    """What is sharded spreads over more devices, and the rest stays as large on each."""
    if is_sharded:
        spread, fixed = moment.sharded_bytes * ranks, moment.parts.total() - moment.sharded_bytes
    elif moment.parts.total() <= memory_bytes:
        return 1
    else:
        spread, fixed = sum(moment.parts[part] for part in STATE), moment.parts[ACTIVATIONS]
    if fixed >= memory_bytes:
        return math.inf
    return max(math.ceil(spread / (memory_bytes - fixed)), 1 if is_sharded else 2)


def capacity(model: Model, memory: MemoryLog, ranks: int, step: Step) -> Capacity:
    memory_bytes, flops = int(model.gibibytes * 2**30), int(model.teraflops * 1e12)
    needs = (
        _devices_for(x, memory.is_sharded, ranks, memory_bytes) for x in memory.moments.values()
    )
    fewest = max(needs, default=1)
    return Capacity(
        name=model.name,
        memory_bytes=memory_bytes,
        bfloat16_flops=flops,
        source=model.source,
        fewest_devices=None if math.isinf(fewest) else int(fewest),
        least_seconds={
            "compute": step["matmul_flops"] / flops,
            "memory": step["streamed_bytes"] / (model.memory_gigabytes * 1e9),
            "links": step["sent_bytes"] / (model.link_gigabytes * 1e9),
        },
    )


def parts_of_the_peak(memory: MemoryLog) -> dict[str, int]:
    fullest = max(memory.moments.values(), key=lambda x: x.parts.total(), default=None)
    return dict((+fullest.parts).most_common()) if fullest else {}
