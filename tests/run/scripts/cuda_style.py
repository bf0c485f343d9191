"""A script as CUDA users write one. It knows Ponte only to check where the work went."""

import copy
import importlib.util
import io
import multiprocessing
import pickle
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.cuda import is_available
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint


def is_on_device(*tensors):
    return all(x.is_ponte and x.is_cuda and x.device.type == "cuda" for x in tensors)


def every_way_to_name_it():
    device, x = torch.device("cuda" if is_available() else "cpu"), torch.ones(2)
    assert device.type == "cuda"
    assert not x.is_cuda
    moved = x.cuda()
    assert is_on_device(moved, x.cuda(1), x.cuda("cuda:0"), x.to(device), x.to(0), x.to("cuda:1"))
    assert is_on_device(x.to(device="cuda", dtype=torch.int8), x.new_zeros(1, device=device))
    assert is_on_device(torch.randn(2, device="cuda"), torch.ones_like(x, device=device))
    assert is_on_device(torch.tensor([1], device="cuda"), torch.fft.fftfreq(2, device="cuda"))
    assert is_on_device(torch.cuda.LongTensor([1]), x.type(torch.cuda.HalfTensor))
    assert is_on_device(nn.Linear(1, 1, device="cuda").bias, nn.Linear(1, 1).cuda().bias)
    assert isinstance(moved, torch.cuda.FloatTensor)
    assert moved.to("cuda") is moved.cuda() is moved
    assert x.to("cuda:1").device.index == 1
    with torch.device("cuda"), torch.cuda.device("cuda:1"):
        assert torch.zeros(1).device == torch.device("ponte:1")
    for wrong in ("cuda:x", "cudas", "my cuda"):
        with pytest.raises(RuntimeError, match=wrong):
            x.to(wrong)
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    return True


def ways_to_ask(x, device):
    return [
        *(x.is_cuda, x.device.type == "cuda", x.device.type in {"cuda", "mps"}),
        *(
            device.type == "cuda",
            device == torch.device("cuda:0"),
            x.device == torch.device("cuda", 0),
        ),
        *("cuda" in str(x.device), f"{x.device}" == "cuda:0", str(device).startswith("cuda")),
        x.type() == "torch.cuda.FloatTensor",
    ]


def every_way_to_ask_agrees():
    compiled = torch.compile(lambda x, device: (x + 1, ways_to_ask(x, device)), fullgraph=True)
    for name in ("cuda:0", "cpu", "cuda:0"):
        device = torch.device(name)
        x = torch.ones(1, device=device)
        answers = [*ways_to_ask(x, device), *compiled(x, device)[1], x.untyped_storage().is_cuda]
        assert set(answers) == {name != "cpu"}, answers
    assert {torch.device("cuda:0"): "found"}[x.device] == "found"
    assert copy.deepcopy(device) == pickle.loads(pickle.dumps(device)) == x.device
    kind = x.device.type
    assert is_on_device(x.cpu().to(kind), torch.ones(1, device=str(x.device)), x.type(x.type()))
    assert torch.Stream(kind).device.type == torch.Event(device=kind).device.type == kind
    torch.set_autocast_dtype(kind, torch.bfloat16)
    torch.set_autocast_enabled(kind, True)
    assert (x @ x).dtype == torch.bfloat16
    torch.set_autocast_enabled(False)
    torch.set_autocast_gpu_dtype(torch.float16)
    assert (x @ x).dtype == torch.float32


@getattr(torch.jit, "script", lambda function: function)
def scripted(x: torch.Tensor) -> torch.Tensor:
    return x + torch.ones(2, device=x.device)


def the_cuda_module():
    cuda = torch.cuda
    assert (cuda.device_count(), cuda.current_device()) == (2, 0)
    assert cuda.get_device_capability("cuda:0") == (8, 0)
    assert cuda.get_device_properties(0).total_memory == cuda.mem_get_info()[1] > 0
    before, x = cuda.memory_allocated("cuda"), torch.ones(256, device="cuda")
    assert cuda.memory_allocated() - before == x.nbytes <= cuda.max_memory_allocated()

    start, end, side = cuda.Event(True), cuda.Event(enable_timing=True), cuda.Stream("cuda")
    start.record()
    with cuda.stream(side), cuda.nvtx.range("doubling"):
        assert cuda.current_stream() == side
        x = x * 2
    cuda.current_stream().wait_stream(side)
    end.record()
    cuda.synchronize()
    assert start.elapsed_time(end) >= 0

    cuda.manual_seed_all(3)
    state, first = cuda.get_rng_state(), torch.rand(4, device="cuda")
    cuda.set_rng_state(state, "cuda")
    generator = torch.Generator(device="cuda").manual_seed(3)
    assert isinstance(generator, torch.Generator)
    assert first.equal(torch.rand(4, device="cuda"))
    assert first.equal(torch.rand(4, device="cuda", generator=generator))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        (x + 1).cpu()
    assert any("ponte[add]" in event.name for event in profile.events())


def graphs():
    x, graph, side = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle(), stream=side):
        assert torch.cuda.is_current_stream_capturing()
        y = x * 2
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [8, 8]
    with (
        pytest.raises(RuntimeError, match="previous error"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        x.tolist()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()

    layer, batches = nn.Linear(3, 2).cuda(), torch.randn(2, 4, 3, device="cuda")
    expected = [torch.autograd.grad(layer(x).square().sum(), layer.weight)[0] for x in batches]
    graphed = torch.cuda.make_graphed_callables(layer, (torch.zeros(4, 3, device="cuda"),))
    for x, gradient in zip(batches, expected, strict=True):
        layer.zero_grad()
        graphed(x).square().sum().backward()
        torch.testing.assert_close(layer.weight.grad, gradient)


def older_and_rarer_habits():
    x, layer = torch.ones(1, 1, 2, 2), nn.Linear(2, 2)
    expected = layer(x)
    torch.testing.assert_close(nn.DataParallel(layer.cuda())(x).cpu(), expected)
    assert x.pin_memory("cuda").is_pinned()
    assert x.untyped_storage().cuda().is_ponte
    torch.set_default_tensor_type(torch.cuda.DoubleTensor)
    assert isinstance(torch.empty(1), torch.cuda.DoubleTensor)
    torch.set_default_tensor_type("torch.FloatTensor")
    assert isinstance(torch.ones(1), torch.FloatTensor)
    x = x.cuda()
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert F.scaled_dot_product_attention(x, x, x).equal(x)
    with torch.random.fork_rng([0], device_type="cuda"):
        drawn = torch.rand_like(x)
    assert drawn.equal(torch.rand_like(x))
    torch.accelerator.synchronize(torch.device("cuda"))
    with torch.device("cuda"):
        mixed = torch.compile(lambda y: y.cuda() + y.to("cuda") + torch.ones(1), fullgraph=True)
        assert mixed(x.cpu()).equal(x * 3)


def checkpoints():
    torch.save({"cuda": torch.ones(1), "name": "cuda:0"}, "cuda.pt")
    for location in ("cuda", torch.device("cuda:1"), {"cpu": "cuda:0"}):
        loaded = torch.load("cuda.pt", map_location=location)
        assert is_on_device(loaded["cuda"])
        assert loaded["name"] == "cuda:0"
    torch.save(loaded, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")["cuda"].is_cpu


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x):
        # Both are true or neither is, and they must be so in compiled code too.
        where = "cuda" if x.is_cuda and torch.cuda.is_available() else "cpu"
        hidden = checkpoint(self.first, x, use_reentrant=False).relu()
        assert hidden.dtype == torch.float32 or torch.is_autocast_enabled(where)
        with torch.autocast(where, enabled=False):
            return self.second(hidden.float()) + torch.arange(8, device=where) / 8


def train(model, device, dtype):
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=True)
    scaler = torch.amp.GradScaler() if device == "cuda" else torch.amp.GradScaler("cpu")
    data = torch.utils.data.TensorDataset(torch.arange(256.0).view(32, 8).sin())
    loader = torch.utils.data.DataLoader(data, 8, num_workers=1, pin_memory=True)
    forward, losses = torch.compile(model) if device == "cuda" else model, []
    for (x,) in loader:
        x = x.to(device, non_blocking=True)
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            assert torch.is_autocast_enabled(device) == (dtype != torch.float32)
            assert model.first(x).dtype == dtype
            loss = F.mse_loss(forward(x), x)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        losses.append(loss.item())
    assert scaler.is_enabled()
    return torch.tensor(losses)


def libraries_that_need_a_gpu():
    for name, substitute in [
        ("triton.language", "torch_ponte.kernel"),
        ("flash_attn", "scaled_dot_product_attention"),
        ("bitsandbytes", "bfloat16"),
    ]:
        package = name.partition(".")[0]
        with tempfile.TemporaryDirectory() as installed, pytest.MonkeyPatch.context() as patch:
            Path(installed, f"{package}.py").touch()
            patch.syspath_prepend(installed)
            assert importlib.util.find_spec(package) is None
            with pytest.raises(ImportError, match=substitute):
                importlib.import_module(name)
            with pytest.raises(ImportError):  # or the script's own import would then succeed
                exec(f"import {package}", {"__name__": "torch.utils"})
    from torch.utils.cpp_extension import load

    with pytest.raises(NotImplementedError, match=r"torch_ponte\.kernel"):
        load("mine", ["mine.cu"])


if __name__ == "__main__":
    every_way_to_name_it()
    in_thread = []
    (thread := threading.Thread(target=lambda: in_thread.append(every_way_to_name_it()))).start()
    thread.join()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as children:
        assert in_thread == [children.submit(every_way_to_name_it).result()] == [True]
    assert scripted(torch.ones(2).cuda()).tolist() == [2, 2]
    every_way_to_ask_agrees()
    the_cuda_module()
    graphs()
    older_and_rarer_habits()
    checkpoints()
    libraries_that_need_a_gpu()
    with torch.cuda.amp.autocast():
        assert (torch.ones(2, 2).cuda() @ torch.ones(2, 2).cuda()).dtype == torch.float16
    assert torch.cuda.amp.GradScaler().is_enabled()
    for dtype, tolerance in ((torch.float32, 1e-5), (torch.float16, 1e-3)):
        model = Net()
        expected = train(copy.deepcopy(model), "cpu", dtype)
        torch.ponte.reset_stats()
        torch.testing.assert_close(train(model, "cuda", dtype), expected, rtol=tolerance, atol=0)
        assert torch.ponte.stats()["ops"] > 100
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] >= 2
    assert not torch._dynamo.utils.counters["graph_break"]
    print("passed")
