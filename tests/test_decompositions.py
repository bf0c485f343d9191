"""Operators that take PyTorch's decomposition: every one of them, against the CPU."""

import pytest
import torch
from support import assert_same, check, check_raises, host_only, run_python
from torch_ponte import _bridge, _decompositions
from torch_ponte._decompositions import ALLOWED

# The overloads that have no other kernel on the device, and good and bad arguments after the first.
CASES = {
    "aten::narrow_copy": (["default", "out"], [(1, -3, 2), (0, 6, 0)], [(0, 5, 2), (2, 0, 1)]),
}
each_form = pytest.mark.parametrize(
    ("name", "overload"), [(name, overload) for name in ALLOWED for overload in CASES[name][0]]
)


def form(name, overload):
    op = getattr(getattr(torch.ops.aten, name.removeprefix("aten::")), overload)
    if overload == "out":
        return lambda x, *args: op(x, *args, out=x.new_empty(0))
    return op


def operand(dtype=torch.float32):
    return (2 + 5 * torch.rand(4, 6)).to(dtype).t()


# A decomposition that called itself would end on the CPU, and any fallback fails a test.
@each_form
def test_agrees_with_the_cpu(name, overload):
    for args in CASES[name][1]:
        check(form(name, overload), operand(), *args)
    wide = operand(torch.float64).requires_grad_(overload != "out")
    check(form(name, overload), wide, *CASES[name][1][0])


@each_form
def test_errors_are_the_cpus(name, overload):
    for args in CASES[name][2]:
        check_raises(form(name, overload), operand(), *args)


@each_form
def test_nothing_shadows_it(name, overload, monkeypatch):
    assert name not in {lowered.partition(".")[0] for lowered in _bridge.lowered_overloads()}
    asked = []
    monkeypatch.setitem(ALLOWED, name, lambda *args: asked.append(args) or True)
    form(name, overload)(operand().to("ponte"), *CASES[name][1][0])
    assert len(asked) == 1


def test_a_destination_of_another_dtype_is_the_cpus_to_judge():
    check_raises(torch.narrow_copy, operand(), 0, 0, 6, out=operand(torch.float64))


def test_an_entry_would_serve_an_in_place_form(monkeypatch):
    monkeypatch.setitem(ALLOWED, "aten::mvlgamma", lambda x, p: True)
    x = operand()
    on_device = x.to("ponte")
    row = on_device[1]
    assert _decompositions.attempt("aten::mvlgamma_", "", [row, 2]) is row
    x[1].mvlgamma_(2)
    assert_same(on_device, x)


def test_a_subclass_sees_the_operator_and_not_its_parts():
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    torch.narrow_copy(torch.ones(2, device="ponte").as_subclass(Watched), 0, 0, 1)
    assert seen == [torch.narrow_copy]


@host_only
def test_nothing_is_imported_until_it_is_needed():
    run_python("import sys, torch; assert 'torch_ponte._decompositions' not in sys.modules")
