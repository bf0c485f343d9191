"""The sweep of transformers' architectures tells right from wrong, and counts honestly."""

import pytest
import torch

from architectures import results
from architectures.build import NotOnCpuError, find_case
from architectures.judge import judge


def judged_with(fault):
    """A small Llama, in which one layer's output goes through `fault` on the device alone."""
    case = find_case("llama")
    case.model.model.layers[0].mlp.register_forward_hook(
        lambda module, args, y: fault(y) if y.device.type == "ponte" else y
    )
    return judge(case)


def test_an_untouched_model_is_right():
    assert judged_with(lambda y: y) == {"verdict": "right"}


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        (lambda y: y * 1.002, "outputs"),
        (lambda y: y * torch.nan, "outputs"),
        (lambda y: y + 0.002 * (y - y.detach()), "gradients"),
        (lambda y: y.detach(), "gradients"),
    ],
    ids=["slightly off", "NaN", "only the gradient is off", "a gradient is missing"],
)
def test_a_planted_wrong_answer_is_caught(fault, where):
    result = judged_with(fault)
    assert result["verdict"] == "wrong"
    assert result["reason"].startswith(where)


def test_an_error_on_the_device_is_a_failure():
    assert judged_with(lambda y: y.view(7, -1))["verdict"] == "raises"


@pytest.mark.falls_back
def test_a_fallback_is_named():
    result = judged_with(
        lambda y: y + 0 * torch.linalg.ldl_factor_ex(torch.eye(2, device=y.device)).LD.sum()
    )
    assert result == {"verdict": "right", "fallbacks": ["aten::linalg_ldl_factor_ex"]}


def test_what_the_cpu_cannot_run_has_no_case():
    with pytest.raises(NotOnCpuError, match="forward"):
        find_case("glm_image_vqmodel")


def test_only_what_the_cpu_cannot_run_is_left_out_of_the_goal():
    found = {f"right {i}": {"verdict": "right"} for i in range(48)}
    found["fell back"] = {"verdict": "right", "fallbacks": ["aten::sort"]}
    found |= {"a": {"verdict": "wrong"}, "b": {"verdict": results.NOT_RUN}}
    assert list(results.counts(found).values()) == [51, 50, 49, 48, 1, 0, 0]
    assert results.meets_goal(found)
    assert not results.meets_goal(found | {"c": {"verdict": "crashes"}})
    assert not results.meets_goal({"b": found["b"]})


def test_the_recorded_sweep_meets_the_goal():
    assert results.meets_goal(results.load()["architectures"])
