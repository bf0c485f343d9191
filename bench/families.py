"""Models of other families than the language models and classifiers of workloads.py.

    compare.py --suite families

Each is timed in inference, and in a training step: forward, backward and SGD.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers as hf
from torch import nn
from workloads import Builder, Step, Wrap, after_the_update

# A model, and its arguments.
Example = tuple[Any, dict[str, torch.Tensor]]


def whisper() -> Example:
    """Whisper-tiny on 30 seconds of sound, with 32 tokens of text."""
    config = hf.WhisperConfig(use_cache=False)
    inputs = {"input_features": torch.randn(1, 80, 3000)}
    inputs["decoder_input_ids"] = torch.randint(50000, (1, 32))
    return hf.WhisperForConditionalGeneration(config), inputs


def detr() -> Example:
    """DETR on ResNet-50, for one image of 384 by 512."""
    backbone = hf.ResNetConfig(out_features=["stage4"])
    config = hf.DetrConfig(backbone_config=backbone, dropout=0.0)
    return hf.DetrForObjectDetection(config), {"pixel_values": torch.randn(1, 3, 384, 512)}


def unet() -> Example:
    """The diffusion U-Net of CIFAR-10's size, on four images."""
    import diffusers

    model = diffusers.UNet2DModel(  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
        block_out_channels=(64, 128, 128, 256),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
    )
    return model, {"sample": torch.randn(4, 3, 32, 32), "timestep": torch.randint(1000, (4,))}


class WordModel(nn.Module):
    def __init__(self, words: int, units: int) -> None:
        super().__init__()
        self.embedding, self.decoder = nn.Embedding(words, units), nn.Linear(units, words)
        self.lstm = nn.LSTM(units, units, 2)

    def forward(self, tokens: torch.Tensor) -> Any:
        return [self.decoder(self.lstm(self.embedding(tokens))[0]).log_softmax(2)]


def lstm() -> Example:
    """Two layers of 650 units over 10,000 words, on 20 sequences of 35."""
    return WordModel(10000, 650), {"tokens": torch.randint(10000, (35, 20))}


def experts() -> Example:
    """A Mixtral of four layers, each choosing two of eight experts, on 512 tokens."""
    config = hf.MixtralConfig(
        vocab_size=8000, hidden_size=384, intermediate_size=1024, num_hidden_layers=4,
        num_attention_heads=6, num_key_value_heads=2, use_cache=False,
    )  # fmt: skip
    return hf.MixtralForCausalLM(config), {"input_ids": torch.randint(8000, (4, 128))}


class Recommender(nn.Module):
    """As DLRM: bags of embeddings and dense features meet in dot products."""

    def __init__(self, tables: int, rows: int, width: int) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(rows, width) for _ in range(tables))
        self.bottom = nn.Sequential(nn.Linear(13, 512), nn.ReLU(), nn.Linear(512, width), nn.ReLU())
        pairs = tables * (tables + 1) // 2
        self.top = nn.Sequential(nn.Linear(width + pairs, 512), nn.ReLU(), nn.Linear(512, 1))

    def forward(self, dense: torch.Tensor, sparse: torch.Tensor) -> Any:
        x = self.bottom(dense)
        features = torch.stack([x, *(bag(i) for bag, i in zip(self.bags, sparse, strict=True))], 1)
        count = features.size(1)
        rows, columns = torch.tril_indices(count, count, -1, device=x.device)
        return [self.top(torch.cat([x, (features @ features.mT)[:, rows, columns]], 1))]


def recommender() -> Example:
    """Eight tables of 200,000 rows of 64, on 2,048 samples with 20 lookups in each."""
    inputs = {"dense": torch.randn(2048, 13), "sparse": torch.randint(200000, (8, 2048, 20))}
    return Recommender(8, 200000, 64), inputs


class GraphNetwork(nn.Module):
    """Graph convolutions, written with gathers and scatters as PyTorch Geometric writes them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3))

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> Any:
        sources, targets = edges
        degrees = x.new_ones(len(x)).scatter_add_(0, targets, x.new_ones(len(targets)))
        weights = (degrees[sources] * degrees[targets]).rsqrt()
        for layer in self.layers:
            messages = layer(x).index_select(0, sources) * weights[:, None]
            index = targets[:, None].expand_as(messages)
            x = torch.zeros_like(x).scatter_add_(0, index, messages).relu()
        return [x]


def graph() -> Example:
    """Three layers of 128 features, on 20,000 nodes and 200,000 edges."""
    inputs = {"x": torch.randn(20000, 128), "edges": torch.randint(20000, (2, 200000))}
    return GraphNetwork(128), inputs


def build(device: str, wrap: Wrap, example: Callable[[], Example], trains: bool) -> Step:
    model, inputs = example()
    forward = wrap(model.train(trains).to(device))
    inputs = {name: x.to(device) for name, x in inputs.items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def train() -> torch.Tensor:
        loss = forward(**inputs)[0].square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return after_the_update(loss)

    return train if trains else torch.no_grad()(lambda: forward(**inputs)[0].cpu())


WORKLOADS: dict[str, tuple[Builder, float]] = {
    example.__name__ + "-train" * trains: (partial(build, example=example, trains=trains), 1e-3)
    for example in (whisper, detr, unet, lstm, experts, recommender, graph)
    for trains in (False, True)
}
