"""torch_ponte.Int4WeightOnlyConfig, through torchao."""

import copy
import io

import pytest
import torch
import torch_ponte
import transformers as hf
from jobs import CHAT, assert_close, paragraphs, short
from torchao.quantization import quantize_


def quantized(module, group_size=32):
    quantize_(module, torch_ponte.Int4WeightOnlyConfig(group_size))
    return module


def with_plain_weight(layer):
    return lambda x: x @ layer.weight.dequantize().cpu().T + layer.bias.cpu()


@short
@pytest.mark.parametrize("shape", [(512,), (0, 512), (2, 1, 512), (3, 23, 512)])
@pytest.mark.parametrize(
    ("dtype", "group_size", "tolerance"),
    [(torch.float32, 32, 1e-5), (torch.bfloat16, 128, 2e-2), (torch.float64, 256, 1e-12)],
)
def test_a_layer_and_the_gradient_of_its_input(shape, dtype, group_size, tolerance):
    layer = torch.nn.Linear(512, 37, dtype=dtype).to("ponte")
    exact = layer.weight.detach().cpu()
    error = quantized(layer, group_size).weight.dequantize().cpu() - exact
    assert error.norm() < 0.07 * exact.norm()  # 16 levels on uniform weights miss by 1/16
    x, results = torch.randn(shape, dtype=dtype), []
    for function, leaf in ((layer, x.to("ponte")), (with_plain_weight(layer), x)):
        y = function(leaf.requires_grad_())
        results.append((y, *torch.autograd.grad(y.square().sum(), leaf)))
    assert_close(*results, tolerance)


@short
def test_groups_of_equal_weights_are_kept():
    layer = torch.nn.Linear(64, 2)
    layer.weight.data = torch.tensor([[0.0], [-1.5]]).expand(2, 64).clone()
    assert quantized(layer).weight.dequantize().tolist() == [[0] * 64, [-1.5] * 64]


@short
def test_what_does_not_fit_the_format_is_named():
    with pytest.raises(ValueError, match="group_size is 48"):
        torch_ponte.Int4WeightOnlyConfig(48)
    with pytest.warns(UserWarning, match=r"shape \(8, 40\) is left as it is"):
        assert type(quantized(torch.nn.Linear(40, 8)).weight) is torch.nn.Parameter


@short
def test_it_is_saved_copied_moved_and_compiled():
    layer, x = quantized(torch.nn.Linear(64, 8)), torch.randn(3, 64)
    expected = layer(x)
    torch.save(layer.to("ponte").state_dict(), file := io.BytesIO())
    loaded = torch.nn.Linear(64, 8)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=True)
    for module in (loaded, copy.deepcopy(layer), torch.compile(layer, fullgraph=True)):
        assert_close(module(x.to("ponte")), expected, 1e-5)
    with torch.autocast("ponte", torch.bfloat16):
        assert layer(x.to("ponte")).dtype == torch.bfloat16
    assert_close(layer.to("cpu", torch.float64)(x.double()), expected.double(), 1e-5)

    layer.weight.version = 2
    torch.save(layer.state_dict(), file := io.BytesIO())
    with pytest.raises(ValueError, match="version 2"):
        torch.load(io.BytesIO(file.getvalue()))


@short
def test_the_format_of_version_1():
    codes = torch.tensor([[0x21, 0xF0] + [0] * 14], dtype=torch.uint8)
    ranges = torch.tensor([[[0.5, -1.0]]], dtype=torch.bfloat16)
    weight = torch_ponte._int4.Int4Tensor(codes, ranges, torch.float32, 1).to("ponte")
    picked = torch.nn.functional.linear(torch.eye(5, 32).to("ponte"), weight)
    assert picked.flatten().tolist() == [-0.5, 0, -1, 6.5, -1]


@torch.no_grad()
def test_a_pretrained_model_keeps_its_skill():
    model = hf.AutoModelForCausalLM.from_pretrained(CHAT, dtype=torch.float32).to("ponte")
    text = " ".join(paragraphs(8))
    tokens = hf.AutoTokenizer.from_pretrained(CHAT)(text, return_tensors="pt").input_ids

    def loss():
        return model(tokens.to(model.device), labels=tokens.to(model.device)).loss.item()

    exact = loss()
    quantized(model)
    on_device = loss()
    assert exact < on_device < exact + 0.5
    model.cpu()
    assert on_device == pytest.approx(loss(), rel=1e-4)
