"""DataLoader workers beside a device that is at work."""

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_feed_pinned_batches(context):
    total = torch.zeros((), device="ponte")
    loader = DataLoader(
        TensorDataset(torch.arange(40.0)),
        batch_size=8,
        shuffle=True,
        num_workers=2 if context == "fork" else 1,
        pin_memory=True,
        multiprocessing_context=context,
    )
    for _ in range(2 if context == "fork" else 1):
        total.zero_()
        for (batch,) in loader:
            assert batch.is_pinned()
            total += batch.to("ponte", non_blocking=True).sum()
        assert total.item() == 780


def test_a_forked_worker_that_uses_the_device_is_told_why_it_cannot():
    loader = DataLoader(
        TensorDataset(torch.ones(4, device="ponte")), num_workers=1, multiprocessing_context="fork"
    )
    with pytest.raises(RuntimeError, match="use the 'spawn' start method"):
        next(iter(loader))
