"""Operators that run on the CPU: right, counted, and warned of once."""

import pytest
import torch
from support import check, check_raises, not_on_neuron, run_python

pytestmark = pytest.mark.falls_back

DEEP = (None,) * 12  # an index that adds more dimensions than any lowering takes
PROGRAM = """\
import torch
x = torch.eye(3).to("ponte")
for _ in range(3):
    y = torch.linalg.ldl_factor_ex(x)
print(torch.ponte.stats()["fallbacks"])
"""


@not_on_neuron("float64")
def test_a_fallback_is_right_and_counted():
    check(torch.linalg.eigvalsh, torch.randn(4, 4, dtype=torch.complex128, requires_grad=True))
    assert torch.ponte.stats()["fallbacks"] == {"aten::_linalg_eigh": 1}
    torch.ponte.reset_stats()
    assert torch.ponte.stats()["fallbacks"] == {}


def test_fallbacks_are_also_counted_by_their_reason():
    x = torch.eye(3).to("ponte")
    torch.linalg.ldl_factor_ex(x)
    torch.linalg.eig(x)
    assert torch.ponte.stats()["fallback_reasons"] == {"it has no lowering": 2}
    torch.ponte.reset_stats()
    assert torch.ponte.stats()["fallback_reasons"] == {}


def test_a_fallback_writes_through_views():
    def program(x, out):
        x[1:, ::2][DEEP].exp_()
        torch.exp(x[:, 1][DEEP], out=x[:, 3][DEEP])
        return torch.exp(x.t()[DEEP], out=out)

    check(program, torch.rand(4, 5) + 1, torch.empty(0))
    assert sum(torch.ponte.stats()["fallbacks"].values()) == 3


def test_a_fallback_sees_lazy_conjugation():
    x = torch.randn(3, 3, dtype=torch.complex64)
    check(lambda x: (torch.linalg.eigvalsh(x.conj()), x.conj().imag[DEEP] + 1), x)


def test_a_random_fallback_follows_the_device_seed():
    def draw(seed):
        torch.ponte.manual_seed(seed)
        return [torch.empty(50, device="ponte")[DEEP].uniform_().tolist() for _ in range(2)]

    first = draw(1)
    assert first == draw(1) != draw(2)
    assert first[0] != first[1]


def test_a_failed_fallback_raises_what_the_cpu_raises_and_is_not_counted():
    check_raises(torch.linalg.ldl_factor_ex, torch.ones(3, 3, dtype=torch.int64))
    assert torch.ponte.stats()["fallbacks"] == {}


def test_the_warning_comes_once_with_the_users_line():
    done = run_python(PROGRAM, PONTE_FALLBACK="")
    assert done.stdout == "{'aten::linalg_ldl_factor_ex': 3}\n"
    assert done.stderr.count("ran on the CPU") == 1
    assert "<string>:4: UserWarning: aten::linalg_ldl_factor_ex ran on the CPU" in done.stderr


def test_allow_is_silent_but_counts():
    done = run_python(PROGRAM, PONTE_FALLBACK=" Allow ")
    assert (done.stdout, done.stderr) == ("{'aten::linalg_ldl_factor_ex': 3}\n", "")


def test_error_forbids_it_and_changes_nothing():
    run_python(
        """
        import pytest, torch
        x = torch.full((3,), 5.0, device="ponte")
        with pytest.raises(NotImplementedError, match="exp_.*PONTE_FALLBACK=error"):
            x[(None,) * 12].exp_()
        with pytest.raises(RuntimeError, match="must match the size"):
            x + x[:2]
        assert x.tolist() == [5, 5, 5]
        """,
        PONTE_FALLBACK="error",
    )
