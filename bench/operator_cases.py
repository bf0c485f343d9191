"""A realistic call of each entry in PyTorch's OpInfo database, which the support matrix lists too.

PyTorch's own samples are tiny. Most stay meaningful when their tensors grow, and `enlarged` does
that. The rest, such as windows, factorisations and sizes given as numbers, are written out here.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import randint, randn
from torch.utils._pytree import tree_leaves, tree_map_only

ELEMENTS = 1 << 20
LONGEST_SECONDS = 0.02  # on the CPU; a call stops growing before this
SCALE = 1  # multiplies both, and the batches of signals and logits


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def largest(tree: Any) -> int:
    return max((x.numel() for x in tensors_in(tree)), default=0)


def signal(rank: int) -> torch.Tensor:
    """A batch of sounds, images or volumes, of 64 channels."""
    return randn(4 * SCALE, 64, *{1: [4096], 2: [64, 64], 3: [16, 16, 16]}[rank])


def positive(size: int = 256) -> torch.Tensor:
    x = randn(size, size)
    return x @ x.T / size + torch.eye(size)


def logits() -> torch.Tensor:
    return randn(1024 * SCALE, 1000)


def labels() -> torch.Tensor:
    return randint(1000, (1024 * SCALE,))


def unpooling(rank: int) -> Call:
    pool = getattr(torch.nn.functional, f"max_pool{rank}d")
    return call(*pool(signal(rank), 2, return_indices=True), 2)


def lengths(each: int) -> list[int]:
    return [each] * 16


# Names are without their `nn.functional.`, and one without a variant serves all of its variants.
WRITTEN: dict[str, Callable[[Any], Call]] = {
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d": lambda rank: call(
        signal(rank), randn(64, 64, *[3] * rank), randn(64), 1, 1
    ),
    "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d": lambda rank: call(
        signal(rank), 3, 2, 1
    ),
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d "
    "adaptive_max_pool2d adaptive_max_pool3d": lambda rank: call(signal(rank), 7),
    "max_unpool1d max_unpool2d max_unpool3d": unpooling,
    "fractional_max_pool2d fractional_max_pool3d": lambda rank: call(signal(rank), 2, 11),
    "interpolate.nearest upsample_nearest": lambda _: call(signal(2), scale_factor=2),
    "upsample_bilinear": lambda _: call(signal(2), scale_factor=2),
    "interpolate.nearest-exact": lambda _: call(signal(2), 100, mode="nearest-exact"),
    "interpolate.linear": lambda _: call(signal(1), scale_factor=2, mode="linear"),
    "interpolate.bilinear": lambda _: call(signal(2), 100, mode="bilinear"),
    "interpolate.bicubic": lambda _: call(signal(2), 100, mode="bicubic"),
    "interpolate.trilinear": lambda _: call(signal(3), 24, mode="trilinear"),
    "interpolate.area": lambda _: call(signal(2), 24, mode="area"),
    "_upsample_bilinear2d_aa": lambda _: call(randn(4, 3, 480, 640), (224, 224), False),
    "grid_sample": lambda _: call(
        signal(2), torch.rand(4 * SCALE, 64, 64, 2) * 2 - 1, align_corners=False
    ),
    "pad.constant": lambda _: call(signal(2), (1, 1, 1, 1)),
    "pad.reflect": lambda _: call(signal(2), (1, 1, 1, 1), "reflect"),
    "pad.replicate": lambda _: call(signal(2), (1, 1, 1, 1), "replicate"),
    "pad.circular": lambda _: call(signal(2), (1, 1, 1, 1), "circular"),
    "pixel_shuffle pixel_unshuffle channel_shuffle": lambda _: call(signal(2), 2),
    "nn.functional.unfold": lambda _: call(signal(2), 3),
    "local_response_norm": lambda _: call(signal(2), 5),
    "batch_norm": lambda _: call(signal(2), None, None, randn(64), randn(64), True),
    "instance_norm": lambda _: call(signal(2), None, None, randn(64), randn(64)),
    "group_norm": lambda _: call(signal(2), 8, randn(64), randn(64)),
    "layer_norm": lambda _: call(logits(), (1000,), randn(1000), randn(1000)),
    "native_layer_norm": lambda _: call(logits(), (1000,), randn(1000), randn(1000), 1e-5),
    "rms_norm": lambda _: call(logits(), (1000,), randn(1000)),
    "softmax log_softmax softmin logsumexp": lambda _: call(logits(), -1),
    "cross_entropy nll_loss multi_margin_loss": lambda _: call(logits(), labels()),
    "ctc_loss": lambda _: call(
        randn(200, 16, 32).log_softmax(2), randint(1, 32, (16, 40)), lengths(200), lengths(40)
    ),
    "scaled_dot_product_attention": lambda _: call(*randn(3, 2, 8, 256, 64), is_causal=True),
    "linear": lambda _: call(randn(512, 768), randn(768, 768), randn(768)),
    "embedding": lambda _: call(randn(30000, 256), randint(30000, (4096,))),
    "embedding_bag": lambda _: call(randn(30000, 64), randint(30000, (1024, 32))),
    "one_hot": lambda _: call(labels(), 1000),
    "index_select": lambda _: call(logits(), 0, labels()),
    "index_add index_copy": lambda _: call(logits(), 0, torch.randperm(1024 * SCALE), logits()),
    "gather": lambda _: call(logits(), 1, randint(1000, (1024 * SCALE, 1000))),
    "scatter scatter_add": lambda _: call(logits(), 1, logits().argsort(), logits()),
    "topk kthvalue": lambda _: call(randn(8, 128000), 50),
    "sort argsort cumsum": lambda _: call(logits(), dim=-1),
    "multinomial": lambda _: call(torch.rand(8, 128000), 1),
    "searchsorted": lambda _: call(torch.arange(1000.0), torch.rand(ELEMENTS) * 1000),
    "bucketize": lambda _: call(torch.rand(ELEMENTS) * 1000, torch.arange(1000.0)),
    "stft": lambda _: call(randn(480000), 400, 160, 400, randn(400), return_complex=True),
    "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft": lambda _: call(randn(1024, 1024)),
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.hfft2 fft.ihfft2": lambda _: call(signal(2)),
    "fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.hfftn fft.ihfftn": lambda _: call(
        randn(96, 96, 96)
    ),
    "zeros ones randn": lambda _: call((1024, 1024), device="cpu"),
    "arange": lambda _: call(0.0, ELEMENTS, device="cpu"),
    "linspace logspace": lambda _: call(0, 1, ELEMENTS, device="cpu"),
    "eye": lambda _: call(1024, device="cpu"),
    "randint": lambda _: call(1000, (1024, 1024), device="cpu"),
    "cholesky linalg.cholesky linalg.cholesky_ex linalg.eigh linalg.eigvalsh linalg.eig "
    "linalg.eigvals linalg.inv linalg.inv_ex linalg.det linalg.slogdet logdet linalg.lu lu "
    "linalg.lu_factor linalg.lu_factor_ex linalg.qr qr geqrf linalg.svd svd linalg.svdvals "
    "linalg.pinv pinverse linalg.matrix_rank linalg.cond linalg.ldl_factor linalg.ldl_factor_ex "
    "matrix_exp cholesky_inverse": lambda _: call(positive()),
    "linalg.solve linalg.solve_ex linalg.lstsq": lambda _: call(positive(), randn(256, 64)),
    "cholesky_solve triangular_solve": lambda _: call(randn(256, 64), positive()),
    "linalg.solve_triangular": lambda _: call(positive(), randn(256, 256), upper=True),
    "linalg.lu_solve": lambda _: call(*torch.linalg.lu_factor(positive()), randn(256, 64)),
    "lu_solve": lambda _: call(randn(256, 64), *torch.linalg.lu_factor(positive())),
    "lu_unpack": lambda _: call(*torch.linalg.lu_factor(positive())),
    "linalg.householder_product": lambda _: call(*torch.geqrf(positive())),
    "ormqr": lambda _: call(*torch.geqrf(positive()), positive()),
    "cdist": lambda _: call(randn(1000, 64), randn(1000, 64)),
    "pdist": lambda _: call(randn(1000, 64)),
}  # fmt: skip
WRITERS = {name: write for names, write in WRITTEN.items() for name in names.split()}


def grown(x: torch.Tensor, factor: int) -> torch.Tensor:
    """Floats are drawn afresh from the range that they had. Indices and masks are repeated."""
    repeats = [factor if size > 1 else 1 for size in x.shape]
    larger = x.repeat(repeats)
    if not x.is_floating_point() or x.numel() < 2:
        return larger
    known = x.nan_to_num(0, 0, 0)
    return larger.uniform_(known.min().item(), known.max().item())


def enlarged(op: Callable[..., Any], sample: Call) -> Call:
    """The sample, with all its axes stretched alike until it is large or slow."""
    best = sample
    rank = max(sum(size > 1 for size in x.shape) for x in tensors_in(sample))
    for elements in (ELEMENTS * SCALE >> shift for shift in range(12, -1, -2)):
        factor = math.ceil((elements / largest(sample)) ** (1 / rank))
        larger: Call = tree_map_only(torch.Tensor, partial(grown, factor=factor), sample)
        op(*sample.args, **sample.kwargs)
        start = time.perf_counter()
        result = op(*larger.args, **larger.kwargs)
        best = larger
        share = max((time.perf_counter() - start) / LONGEST_SECONDS, largest(result) / ELEMENTS)
        if share > SCALE / 4:
            break
    return best


def can_grow(sample: Call) -> bool:
    return largest(sample) > 1 and all(
        x.layout == torch.strided and x.numel() and x.dim() <= 4 for x in tensors_in(sample)
    )


def realistic_call(info: Any) -> Call | None:
    """In float32, on the CPU. None if the entry has no sample that can grow."""
    torch.manual_seed(0)
    if info.name == "tensor_split":  # a view, whose second tensor must stay on the CPU
        return None
    short = info.full_name.removeprefix("nn.functional.")
    for name in (info.full_name, short, info.name.removeprefix("nn.functional.")):
        if name in WRITERS:
            rank = name[-2:-1]
            return WRITERS[name](int(rank) if rank.isdigit() else None)
    dtype = torch.float32 if torch.float32 in info.supported_dtypes("cpu") else torch.int64
    if dtype not in info.supported_dtypes("cpu"):
        return None
    samples = [Call((s.input, *s.args), s.kwargs) for s in info.sample_inputs("cpu", dtype)]
    for sample in sorted(filter(can_grow, samples), key=largest, reverse=True)[:8]:
        try:
            return enlarged(info.op, sample)
        except (RuntimeError, ValueError, IndexError, AssertionError):
            continue  # an argument that is a number no longer fits the tensors
    return None
