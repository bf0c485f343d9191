"""export_stablehlo, which works on every target."""

import re

import pytest
import torch
from torch_ponte import export_stablehlo


def signature(text):
    parameters, results = re.search(r"(?s)@main\((.*?)\) -> \((.*?)\) \{", text).groups()
    return re.findall(r"tensor<(\w+)>", parameters), re.findall(r"tensor<(\w+)>", results)


@pytest.mark.parametrize("mode", ["fused", "debug"])
def test_arguments_come_first_and_results_in_order(mode):
    layer = torch.nn.Linear(3, 5, bias=False).to("ponte")

    def function(unused, x, scale):
        for _ in range(300):  # more than any target would leave uncut
            x = x * scale
        y = layer(x)
        return {"total": y.sum(), "both": [y.t(), x]}

    x = torch.ones(3, 4, device="ponte").t()
    with torch.ponte.eager_mode(mode):
        text = export_stablehlo(function, torch.ones(2, dtype=torch.int32), x, 0.5)
    assert signature(text) == (["2xi32", "4x3xf32", "5x3xf32"], ["f32", "5x4xf32", "4x3xf32"])
    assert text.count("stablehlo.multiply") == 300
    assert "dense<0x3F000000>" in text


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda x: x * x.sum().item(), RuntimeError, "cannot read a value"),
        (lambda x: x * x.tolist()[0], RuntimeError, "cannot read a value"),
        (lambda x: torch.linalg.qr(x[None]), RuntimeError, "falls back"),
        (lambda x: x[:0], RuntimeError, "no elements"),
        (lambda x: 3, TypeError, "no tensor"),
        (lambda x: torch.ones(2), TypeError, "on cpu cannot be exported"),
        (lambda x: 1 // 0, ZeroDivisionError, "by zero"),
    ],
)
def test_a_failed_export_leaves_the_device_usable(function, error, cause):
    with pytest.raises(error, match=cause):
        export_stablehlo(function, torch.ones(2))
    assert (torch.ones(2, device="ponte") * 2).sum().item() == 4
