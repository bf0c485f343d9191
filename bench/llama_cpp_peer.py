"""A Llama of transformers, written as GGUF in the same width and run by llama.cpp."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gguf
import llama_cpp
import numpy
import torch

CONTEXT = 512
KINDS = {"Int8Tensor": "Q8_0", "Int4Tensor": "Q4_0", torch.bfloat16: "BF16", torch.float32: "F32"}


def with_pairs_adjacent(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates a head's two halves into each other, and llama.cpp its neighbours."""
    return weight.view(heads, 2, -1, weight.shape[1]).transpose(1, 2).reshape(weight.shape)


def write_gguf(model: Any, path: Path) -> None:
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, weight in model.state_dict().items():
        is_quantized = type(weight).__name__ in KINDS
        kind = KINDS[type(weight).__name__ if is_quantized else weight.dtype]
        kind = gguf.GGMLQuantizationType[kind if weight.dim() == 2 else "F32"]
        values = (weight.dequantize() if is_quantized else weight).float()
        if count := heads.get(name.split(".")[-2]):
            values = with_pairs_adjacent(values, count)
        data = gguf.quantize(values.numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    def __init__(self, model: Any) -> None:
        self.vocabulary, threads = model.config.vocab_size, torch.get_num_threads()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.gguf"
            write_gguf(model, path)
            self.llama = llama_cpp.Llama(
                str(path), n_ctx=CONTEXT, n_threads=threads, n_threads_batch=threads, verbose=False
            )

    def logits_after(self, tokens: list[int]) -> Any:
        self.llama.eval(tokens)
        last = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
        return numpy.ctypeslib.as_array(last, (1, self.vocabulary)).copy()

    def __call__(self, input_ids: torch.Tensor, logits_to_keep: int) -> Any:
        self.llama.reset()
        logits = self.logits_after(input_ids[0].tolist())
        return SimpleNamespace(logits=torch.from_numpy(logits)[None])

    def generate(
        self, input_ids: torch.Tensor, max_new_tokens: int, logits_processor: Any, **greedy: Any
    ) -> Any:
        (process,) = logits_processor
        self.llama.reset()
        logits = self.logits_after(input_ids[0].tolist())
        for _ in range(max_new_tokens - 1):
            chosen = process(None, torch.from_numpy(logits)).numpy().argmax()
            logits = self.logits_after([int(chosen)])
        return SimpleNamespace(logits=[torch.from_numpy(logits)])
