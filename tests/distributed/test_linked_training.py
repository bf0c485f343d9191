"""Training and compiled code on ranks whose collectives are programs."""

import argparse
import copy
import functools
import runpy
import threading
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import same
from support import captures_graphs
from test_linked_collectives import OPERATIONS, operations_in
from test_parallelism import batch, new_model, share_of_batch
from threads import meet, on_threads
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_llama.py"
_alone = threading.Lock()  # the threads share the CPU's generator


def alone(function):
    with _alone:
        result = function()
    meet()
    return result


@functools.cache
def llama_example():
    example = runpy.run_path(EXAMPLE)["train"].__globals__
    model = example["new_model"]()
    example["new_model"] = lambda: copy.deepcopy(model)
    return argparse.Namespace(**example)


def train_llama(parallel, steps, checkpoints=None):
    """The steps that it ran, each with the loss of a single device."""
    example = alone(llama_example)
    options = {"parallel": parallel, "steps": steps, "checkpoints": checkpoints, "save_every": 99}
    losses = example.train(argparse.Namespace(**options))
    if dist.get_rank() == 0:
        model = example.new_model().to("ponte")
        step = functools.partial(example.train_step, model, example.new_optimizer(model))
        expected = {i: step(example.batch_for(i).to("ponte")).item() for i in range(1, steps + 1)}
        assert losses == pytest.approx({i: expected[i] for i in losses}, abs=example.TOLERANCE)
        assert example.matches_the_cpu(losses)
    assert torch.ponte.stats()["staged_collectives"] == 0
    return list(losses)


@pytest.mark.links
@pytest.mark.parametrize(("size", "parallel"), [(4, "ddp"), (4, "fsdp"), (2, "tp-fsdp")])
@on_threads()
def test_a_llama_has_a_single_devices_losses(size, parallel):
    assert train_llama(parallel, 3) == [1, 2, 3]


@on_threads(4)
def save_on_a_two_dimensional_mesh(tmp_path):
    assert train_llama("tp-fsdp", 2, tmp_path) == [1, 2]


@on_threads(2)
def resume_sharded(tmp_path):
    assert train_llama("fsdp", 4, tmp_path) == [3, 4]


@pytest.mark.links
def test_four_ranks_save_and_two_resume(tmp_path):
    save_on_a_two_dimensional_mesh(tmp_path=tmp_path)
    resume_sharded(tmp_path=tmp_path)


@pytest.mark.links
@pytest.mark.parametrize("schedule", ["ScheduleGPipe", "Schedule1F1B"])
@on_threads(4)
def test_pipeline_stages(schedule):
    from torch.distributed import pipelining

    rank, reference = dist.get_rank(), alone(new_model)
    module = copy.deepcopy(reference[rank]).to("ponte")
    nn.functional.mse_loss(reference(batch(0)), batch(1)).backward()
    stage = pipelining.PipelineStage(module, rank, 4, torch.device("ponte", rank))
    runner = getattr(pipelining, schedule)(stage, 8, loss_fn=nn.functional.mse_loss)
    for _ in range(2):
        module.zero_grad()
        inputs = [batch(0).to("ponte")] if rank == 0 else []
        runner.step(*inputs, target=batch(1).to("ponte") if rank == 3 else None)
    same([w.grad for w in module.parameters()], [w.grad for w in reference[rank].parameters()])


def joined_modules(dump):
    """The operations of each module that computes as well as communicates."""
    meet()
    programs = map(operations_in, dump.glob("*.mlir"))
    return [x for x in programs if x & OPERATIONS and x - OPERATIONS]


def mix(x, group):
    gathered = functional.all_gather_single(x.sin(), 0, group)
    share = functional.reduce_scatter_single(gathered * 2, "avg", 0, group)
    return functional.all_reduce(share + 1, "sum", group).cos()


def mixed(step):
    return sum(x.sin() * 2 + 1 for x in batch(step).chunk(2)).cos()


@on_threads(2)
def test_collectives_join_a_compiled_program(dump):
    compiled = torch.compile(mix, backend="ponte", fullgraph=True)
    for step in range(3):
        same(compiled(share_of_batch(step), dist.group.WORLD), mixed(step))
    wanted = {"sine", "all_gather", "reduce_scatter", "all_reduce", "cosine"}
    assert any(x >= wanted for x in joined_modules(dump))


@pytest.mark.links
@pytest.mark.parametrize("other", ["is_eager", "has_another_graph"])
@on_threads(2)
def test_they_stand_alone_unless_the_ranks_agree(other, dump):
    def differently(x, group):
        return mix(x.neg().neg(), group)

    if dist.get_rank() == 0:
        function = torch.compile(mix, backend="ponte")
    else:
        function = mix if other == "is_eager" else torch.compile(differently, backend="ponte")
    for step in range(3):
        same(function(share_of_batch(step), dist.group.WORLD), mixed(step))
    assert not joined_modules(dump)


@captures_graphs
@pytest.mark.links
@on_threads(4)
def test_a_captured_step_replays_its_collectives(dump):
    rank, mesh = dist.get_rank(), init_device_mesh("ponte", (2, 2))
    x, whole = torch.zeros(4, device="ponte"), torch.zeros(8, device="ponte")
    graph = torch.accelerator.Graph()
    with graph:
        part = x[rank:][:1].expand(4).exp2()
        dist.all_reduce(part, group=mesh.get_group(1))
        dist.all_gather_single(whole, part + 1, mesh.get_group(0))
    for step in range(3):
        x.copy_(torch.arange(4.0) + step)
        graph.replay()
        assert whole.tolist() == [3 * 2**step + 1] * 4 + [12 * 2**step + 1] * 4
    assert {x & OPERATIONS == {"all_reduce"} for x in joined_modules(dump)} == {True}


@pytest.mark.links
@on_threads(2)
def test_compiled_tensor_parallelism(dump):
    reference = alone(new_model)
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    mesh = init_device_mesh("ponte", (2,))
    model = parallelize_module(copy.deepcopy(reference).to("ponte"), mesh, plan)
    reference(batch(0)).square().sum().backward()
    compiled = torch.compile(model, backend="ponte", fullgraph=True)
    for _ in range(3):
        model.zero_grad()
        compiled(batch(0).to("ponte")).square().sum().backward()
        gradients = [w.grad for w in model.parameters()]
        gradients = [x.full_tensor() if hasattr(x, "full_tensor") else x for x in gradients]
        same(gradients, [w.grad for w in reference.parameters()])
    assert any(x >= {"dot_general", "all_reduce"} for x in joined_modules(dump))
