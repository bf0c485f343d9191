"""Each of torchrun's two ranks checks itself against one CPU process with the whole batch."""

import copy
import os
from unittest import mock

import accelerate
import tiny
import torch
import torch_ponte.integrations

RANK = int(os.environ["RANK"])
OWN = tiny.device(RANK)


def check_accelerate_averages_gradients():
    torch.manual_seed(0)
    reference = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    inputs, targets = torch.randn(24, 6), torch.randn(24, 2)
    accelerator = accelerate.Accelerator()
    assert (accelerator.num_processes, accelerator.process_index) == (2, RANK)
    assert accelerator.device == OWN
    model = copy.deepcopy(reference)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, targets), 4)
    optimizer, reference_optimizer = (
        torch.optim.SGD(each.parameters(), 0.1) for each in (model, reference)
    )
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    with tiny.on_the_device():
        for (x, y), all_x, all_y in zip(loader, inputs.split(8), targets.split(8), strict=True):
            assert (x.device, len(x)) == (OWN, 4)
            assert torch.equal(accelerator.gather(x).cpu(), all_x)
            accelerator.backward(torch.nn.functional.mse_loss(model(x), y))
            torch.nn.functional.mse_loss(reference(all_x), all_y).backward()
            gradients = (tiny.flat(p.grad for p in m.parameters()) for m in (model, reference))
            tiny.assert_close("accelerate's gradients", *gradients)
            for each in (optimizer, reference_optimizer):
                each.step()
                each.zero_grad()
    accelerator.wait_for_everyone()
    tiny.assert_close("accelerate", *(tiny.flat(m.parameters()) for m in (model, reference)))


def check_trainer(exact, rounded):
    with tiny.on_the_device():
        trainer, change, _ = tiny.fine_tune(per_device_train_batch_size=4)
    assert (trainer.args.world_size, trainer.args.process_index) == (2, RANK)
    tiny.assert_close("Trainer on two ranks", change, exact)
    with tiny.on_the_device():
        trainer, change, seen = tiny.fine_tune(per_device_train_batch_size=4, bf16=True)
    assert seen == {(torch.bfloat16, OWN)}
    tiny.assert_rounds_like_the_cpu("Trainer on two ranks, bf16", change, rounded, exact)
    assert torch.equal(*trainer.accelerator.gather(change.to(OWN)[None]))


def check_trainer_can_keep_both_ranks_on_the_cpu(exact):
    trainer, change, seen = tiny.fine_tune(per_device_train_batch_size=4, use_cpu=True)
    assert (trainer.args.world_size, seen) == (2, {(torch.float32, torch.device("cpu"))})
    torch.testing.assert_close(change, exact)


with mock.patch.dict(os.environ, LOCAL_RANK="-1", WORLD_SIZE="1"), tiny.on_the_cpu():
    EXACT, ROUNDED = (tiny.fine_tune(use_cpu=True, bf16=bf16)[1] for bf16 in (False, True))
accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
torch_ponte.integrations.enable()
check_accelerate_averages_gradients()
check_trainer(EXACT, ROUNDED)
check_trainer_can_keep_both_ranks_on_the_cpu(EXACT)
torch.distributed.destroy_process_group()
