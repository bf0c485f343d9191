"""PyTorch's own ways to train on several ranks, against one CPU process."""

import contextlib
import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from ranks import on_ranks, same
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)
from torch.nn.parallel import DistributedDataParallel

WIDTH = 8


class Model(nn.Sequential):
    def forward(self, x):  # Dynamo does not start to trace in PyTorch's own code
        return super().forward(x)


def new_model(hidden=12):
    torch.manual_seed(0)
    layers = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, hidden), nn.GELU(), nn.Linear(hidden, WIDTH)
    return Model(*layers)


def batch(step):
    return torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(step))


def whole(x):
    return x.full_tensor() if isinstance(x, DTensor) else x


def train(model, inputs, accumulating=contextlib.nullcontext, **options):
    """Three steps of two batches each, with clipping. Gives the weights."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, **options)
    for step in range(3):
        with accumulating():
            model(inputs(step)).float().square().mean().backward()
        model(inputs(step + 10)).float().square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    return [whole(weight.detach()) for weight in model.parameters()]


def share_of_batch(step):
    return batch(step).chunk(dist.get_world_size())[dist.get_rank()].to("ponte")


@on_ranks(2)
def test_ddp():
    expected = train(new_model(), batch)
    for options in ({}, {"device_ids": [0], "gradient_as_bucket_view": True}):
        model = DistributedDataParallel(new_model().to("ponte"), bucket_cap_mb=1e-4, **options)
        same(train(model, share_of_batch, model.no_sync), expected)
    model = DistributedDataParallel(new_model().to("ponte"), static_graph=True)
    same(train(model, share_of_batch), expected)


@on_ranks(2)
def test_ddp_starts_from_the_first_ranks_weights_and_takes_hooks():
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    model = new_model()
    if dist.get_rank() > 0:
        nn.init.normal_(model[1].bias)
    model = DistributedDataParallel(model.to("ponte"))
    model.register_comm_hook(None, fp16_compress_hook)
    same(train(model, share_of_batch), train(new_model(), batch), atol=2e-4, rtol=0)


@on_ranks(2)
def test_ddp_with_unused_parameters():
    class Choice(nn.ModuleList):
        def forward(self, x, index):
            return self[index](x).sum()

    reference = Choice(nn.Linear(WIDTH, 1) for _ in range(3))
    model = DistributedDataParallel(
        copy.deepcopy(reference).to("ponte"), find_unused_parameters=True
    )
    for step in range(2):
        model(batch(step).to("ponte"), dist.get_rank()).backward()
        ((reference(batch(step), 0) + reference(batch(step), 1)) / 2).backward()
    same([x.weight.grad for x in model.module[:2]], [x.weight.grad for x in reference[:2]])
    assert model.module[2].weight.grad is None


@on_ranks(2)
def test_ddp_with_synchronized_batch_norm():
    reference = new_model().insert(2, nn.BatchNorm1d(12))
    model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(reference)).to("ponte")
    same(train(DistributedDataParallel(model), share_of_batch), train(reference, batch))


def shard(model, **options):
    for module in (model[1], model[3], model):
        fully_shard(module, **options)
    return model


@pytest.mark.devices(2)
@on_ranks(2)
def test_fsdp():
    expected = train(new_model(), batch)
    same(train(shard(new_model()), share_of_batch), expected)
    same(train(shard(new_model()), share_of_batch, foreach=True), expected)

    policy = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32)
    model = shard(new_model(), mp_policy=policy)
    same(train(model, share_of_batch), expected, atol=3e-3, rtol=0)
    assert model(share_of_batch(0)).dtype == torch.bfloat16

    model, reference = shard(new_model(), offload_policy=CPUOffloadPolicy()), new_model()
    model(share_of_batch(0)).square().mean().backward()
    reference(batch(0)).square().mean().backward()
    assert model[1].weight.grad.device.type == "cpu"
    same(model[1].weight.grad.to_local(), reference[1].weight.grad.chunk(2)[dist.get_rank()])


@pytest.mark.devices(4)
@on_ranks(4)
def test_two_dimensional_meshes():
    expected = train(new_model(), batch)
    mesh = init_device_mesh("ponte", (2, 2), mesh_dim_names=("outer", "inner"))
    same(train(shard(new_model(), mesh=mesh), share_of_batch), expected)

    def inputs(step):
        return batch(step).chunk(2)[mesh["outer"].get_local_rank()].to("ponte")

    plan = {
        "0": SequenceParallel(sequence_dim=0),
        "1": ColwiseParallel(input_layouts=Shard(0)),
        "3": RowwiseParallel(),
    }
    model = shard(parallelize_module(new_model(), mesh["inner"], plan), mesh=mesh["outer"])
    inner = mesh["inner"].get_local_rank()
    same(train(model, lambda step: inputs(step).chunk(2)[inner]), expected)


@on_ranks(2)
def test_dtensor():
    mesh, x = init_device_mesh("ponte", (2,)), batch(0)[:7]
    layouts = [Shard(0), Shard(1), Replicate()]
    for start in layouts:
        spread = distribute_tensor(x.to("ponte"), mesh, [start])
        same([spread.redistribute(mesh, [end]).full_tensor() for end in layouts], [x] * 3)
    same(DTensor.from_local(x.to("ponte"), mesh, [Partial()]).full_tensor(), x * 2)

    draws = distribute_tensor(torch.empty(2, 64), mesh, [Shard(0)]).uniform_().full_tensor()
    assert len(set(draws.flatten().tolist())) == 128
    copies = distribute_tensor(torch.empty(64), mesh, [Replicate()]).normal_().to_local()
    dist.broadcast(first := copies.clone(), 0)
    same(copies, first.cpu())

    labels = torch.arange(7)
    with loss_parallel():
        logits = distribute_tensor(x.to("ponte"), mesh, [Shard(1)])
        loss = nn.functional.cross_entropy(logits, labels.to("ponte"))
    same(whole(loss), nn.functional.cross_entropy(x, labels))


@pytest.mark.parametrize("schedule", ["ScheduleGPipe", "Schedule1F1B"])
@on_ranks(2)
def test_pipeline_stages(schedule):
    from torch.distributed import pipelining

    rank, reference = dist.get_rank(), new_model()
    nn.functional.mse_loss(reference(batch(0)), batch(1)).backward()
    part = slice(2 * rank, 2 * rank + 2)
    module = new_model()[part].to("ponte")
    stage = pipelining.PipelineStage(module, rank, 2, torch.device("ponte", 0))
    runner = getattr(pipelining, schedule)(stage, 4, loss_fn=nn.functional.mse_loss)
    for _ in range(2):
        module.zero_grad()
        if rank == 0:
            runner.step(batch(0).to("ponte"))
        else:
            runner.step(target=batch(1).to("ponte"))
    same([w.grad for w in module.parameters()], [w.grad for w in reference[part].parameters()])


@on_ranks(2)
def test_collectives_in_compiled_code():
    group = dist.group.WORLD

    def mix(x):
        gathered = functional.all_gather_single(x.sin(), 0, group)
        share = functional.reduce_scatter_single(gathered * 2, "avg", 0, group)
        summed = share + 1
        dist.all_reduce(summed)
        return functional.all_to_all_single(summed, None, None, group) * 3

    compiled = torch.compile(mix, backend="ponte", fullgraph=True)
    for step in range(4):  # interpreted, recorded and replayed
        summed = sum(x.sin() * 2 + 1 for x in batch(step).chunk(2))
        same(compiled(share_of_batch(step)), summed.chunk(2)[dist.get_rank()].repeat(2, 1) * 3)


@pytest.mark.compiles_long
@on_ranks(2)
def test_compiled_models():
    wide = new_model(1 << 15)  # so that Dynamo cuts the graph at DDP's buckets
    model = DistributedDataParallel(copy.deepcopy(wide).to("ponte"), bucket_cap_mb=1)
    same(train(torch.compile(model, backend="ponte"), share_of_batch), train(wide, batch))
    assert torch._dynamo.utils.counters["aot_autograd"]["total"] > 1
    sharded = torch.compile(shard(new_model()), backend="ponte")
    same(train(sharded, share_of_batch), train(new_model(), batch))

    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    model = parallelize_module(new_model().to("ponte"), init_device_mesh("ponte", (2,)), plan)
    reference = new_model()
    reference(batch(0)).square().sum().backward()
    compiled = torch.compile(model, backend="ponte", fullgraph=True)
    for _ in range(3):
        model.zero_grad()
        compiled(batch(0).to("ponte")).square().sum().backward()
        same([whole(w.grad) for w in model.parameters()], [w.grad for w in reference.parameters()])


@on_ranks(2)
def test_a_sharded_checkpoint_opens_whole(tmp_path):
    model = shard(new_model())
    expected = train(model, share_of_batch)
    dcp.save(get_model_state_dict(model), checkpoint_id=tmp_path / "now")
    dcp.async_save(get_model_state_dict(model), checkpoint_id=tmp_path / "later").result()
    for name, device in (("now", "cpu"), ("later", "ponte")):
        state = new_model().to(device).state_dict()
        dcp.load(state, checkpoint_id=tmp_path / name)
        same(list(state.values()), [x.cpu() for x in expected], rtol=0, atol=0)


@on_ranks(2)
def test_attention_of_sharded_tensors():
    mesh, attend = init_device_mesh("ponte", (2,)), nn.functional.scaled_dot_product_attention
    cases = [(1, 4, None), (0, 4, None), (1, 2, (5, 5)), (1, 4, (2, 4, 5, 5)), (1, 1, (2, 1, 5, 5))]
    for axis, key_heads, mask_shape in cases:
        inputs = [
            torch.randn(2, heads, 5, 8).requires_grad_() for heads in (4, key_heads, key_heads)
        ]
        mask = mask_shape and torch.randn(mask_shape)
        options = {"is_causal": mask is None, "enable_gqa": True}
        expected = attend(*inputs, mask, **options)
        places = [[Shard(axis) if x.shape[axis] > 1 else Replicate()] for x in inputs]
        shards = [
            distribute_tensor(x.detach().to("ponte"), mesh, y)
            for x, y in zip(inputs, places, strict=True)
        ]
        place = Shard(1) if mask_shape == (2, 4, 5, 5) else Replicate()
        mask = mask_shape and distribute_tensor(mask.to("ponte"), mesh, [place])
        result = attend(*(x.requires_grad_() for x in shards), mask, **options)
        assert key_heads == 1 or result.placements == (Shard(axis),)
        same(whole(result), expected)
        gradients = torch.autograd.grad(result.square().sum(), shards)
        same([*map(whole, gradients)], torch.autograd.grad(expected.square().sum(), inputs))
