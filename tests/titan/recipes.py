"""TorchTitan's debug Llama in each kind of parallelism. A recipe is how its users choose those."""

from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.config.transform import ContextParallelTransform, apply_transforms
from torchtitan.models.common.attention import (
    FlexInnerAttention,
    VarlenInnerAttention,
    cp_attention,
)
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

LENGTH = 256


def debug_llama(attention="varlen", **degrees):
    config = llama3_debugmodel(
        LENGTH, parallelism=ParallelismConfig(**degrees), attn_backend=attention
    )
    config.debug.seed = 0
    return config


def sharded():
    return debug_llama()


def tensor_parallel():
    return debug_llama(tensor_parallel_degree=2)


def pipelined():
    return debug_llama(pipeline_parallel_degree=2, num_pp_microbatches=4)


def interleaved():
    schedule = {"pipeline_parallel_schedule": "Interleaved1F1B"}
    return debug_llama(pipeline_parallel_degree=2, num_pp_microbatches=4, **schedule)


def context_parallel(attention, kinds):
    config = debug_llama(attention)
    config.parallelism.context_parallel_degree = 2
    return apply_transforms(config, [ContextParallelTransform(inner_attention_map=kinds)])


def context_by_heads():
    return context_parallel(
        "varlen", {VarlenInnerAttention: cp_attention.UlyssesVarlenInnerAttention}
    )


def context_by_gathering():
    return context_parallel(
        "flex", {FlexInnerAttention: cp_attention.AllGatherKVFlexInnerAttention}
    )
