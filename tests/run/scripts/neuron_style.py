"""A script as TorchNeuron users write one."""

import copy
import os

import torch
import torch_neuronx

reference, x = torch.nn.Linear(16, 16).eval(), torch.randn(16, 16)
model = copy.deepcopy(reference).to("neuron")
torch.neuron.set_device(torch.neuron.device_count() - 2)
with torch.no_grad():
    y = model(x.neuron())
    assert torch.ponte.stats()["flushes"] > 0  # launches block
    compiled = torch.compile(model, backend="neuron", dynamic=False)
    torch.testing.assert_close(compiled(x.to("neuron")).cpu(), reference(x))
    torch.neuron.synchronize()
    assert "aten::addmm" in torch_neuronx.get_executed_ops()
    assert torch_neuronx.get_fallback_ops() == []
    for _ in range(2):
        torch.linalg.ldl_factor_ex(y.new_ones(2, 2))
        assert torch_neuronx.get_fallback_ops() == ["aten::linalg_ldl_factor_ex"]
        torch_neuronx.clear_op_tracking()
        assert torch.neuron.get_fallback_ops() == torch_neuronx.get_executed_ops() == []
assert torch_neuronx.memory_allocated() > 0
assert os.environ["PONTE_CACHE_DIR"] == os.path.join("vendor cache", "ponte")
print("passed")
