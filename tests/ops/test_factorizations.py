"""QR, singular values and symmetric eigenvalues, which only the host computes itself."""

import copy

import pytest
import torch
from support import assert_same, captures_graphs, check, host_only, run_python
from torch import linalg, nn

pytestmark = host_only

SHAPES = [(2, 40, 17), (17, 40), (1, 1), (3, 0, 4), (4, 0), (0, 3, 3)]


def matrices(*shape):
    return torch.randn(shape, dtype=torch.float64)


@pytest.mark.parametrize("shape", SHAPES)
def test_qr(shape):
    check(lambda a: [linalg.qr(a, mode) for mode in ("reduced", "complete", "r")], matrices(*shape))


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_reflectors(left, transpose):
    def program(a, x):
        factors = torch.geqrf(a.mT)
        return linalg.householder_product(*factors), torch.ormqr(
            *factors, x if left else x.mT, left, transpose
        )

    check(program, matrices(2, 11, 30), matrices(2, 30, 5))


@pytest.mark.parametrize("shape", SHAPES)
def test_svd(shape):
    def program(a):
        u, s, v = linalg.svd(a, full_matrices=False)
        whole = linalg.svd(a)
        return (
            u.abs(),
            (u * s[..., None, :]) @ v,
            linalg.svdvals(a),
            whole.U @ whole.U.mT,
            whole.Vh.mT @ whole.Vh,
        )

    check(program, matrices(*shape))


@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh_reads_one_triangle(triangle):
    unread = torch.full((25, 25), torch.nan).triu(1)
    a = matrices(2, 25, 25) + (unread if triangle == "L" else unread.t())
    check(lambda a: (linalg.eigh(a, triangle)[1].abs(), linalg.eigvalsh(a, triangle)), a)


def test_gradients():
    def program(a):
        return linalg.qr(a), linalg.svdvals(a), linalg.eigh(a.mT @ a)[1].square(), linalg.pinv(a)

    check(program, matrices(20, 12).requires_grad_())


@captures_graphs
def test_nothing_waits_or_is_copied():
    a = torch.randn(4, 30, 30).to("ponte")
    torch.ponte.reset_stats()
    with (graph := torch.accelerator.Graph()):
        results = linalg.qr(a).R, linalg.svdvals(a), linalg.eigvalsh(a), linalg.inv_ex(a).inverse
    a.copy_(4 * torch.eye(30, device="ponte"))
    graph.replay()
    assert torch.ponte.stats()["host_reads"] == 0
    assert [x.abs().max().item() for x in results] == [4, 4, 4, 0.25]


def test_a_matrix_that_is_not_finite_raises_when_read_and_spares_the_weights():
    a, weight = torch.eye(5).repeat(3, 1, 1), torch.ones(3, 5, device="ponte")
    a[1, 2, 3] = torch.nan
    values = linalg.svdvals(a.to("ponte"))
    weight -= values
    with pytest.raises(linalg.LinAlgError, match=r"non-finite.*batch element 1"):
        values.cpu()
    assert weight.eq(1).all()


def test_the_bits_do_not_depend_on_the_threads():
    program = """
        import hashlib, os, torch
        torch.set_num_threads(int(os.environ["PONTE_THREADS"]))
        torch.manual_seed(0)
        a = torch.rand(3, 300, 300).to("ponte")
        results = *torch.linalg.svd(a[0]), *torch.linalg.eigh(a), *torch.linalg.qr(a), a.inverse()
        print(hashlib.md5(torch.cat([x.flatten() for x in results]).cpu().numpy()).hexdigest())
        """
    assert len({run_python(program, PONTE_THREADS=n).stdout for n in ("1", "4")}) == 1


def shampoo(parameters):
    def step():
        for p in parameters:
            roots = []
            for g in (p.grad, p.grad.T):
                values, vectors = linalg.eigh(g @ g.T + 0.1 * torch.eye(len(g), device=g.device))
                roots.append(vectors * values**-0.25 @ vectors.T)
            p.detach().sub_(roots[0] @ p.grad @ roots[1], alpha=0.01)

    return step


@pytest.mark.parametrize(
    ("orthogonal_map", "stepper", "tolerance"),
    [
        *(
            (name, lambda p: torch.optim.SGD(p, 0.1).step, 1e-5)
            for name in ("householder", "cayley", "matrix_exp")
        ),
        (None, shampoo, 1e-5),
        (None, lambda p: torch.optim.Muon(p, 0.01).step, 1e-3),  # it iterates in bfloat16
    ],
)
def test_training_needs_no_fallback(orthogonal_map, stepper, tolerance):
    original, x = nn.Linear(24, 16, bias=False), torch.randn(32, 24)
    if orthogonal_map:
        nn.utils.parametrizations.orthogonal(original, orthogonal_map=orthogonal_map)

    def train(device):
        layer = copy.deepcopy(original).to(device)
        step = stepper(list(layer.parameters()))
        for _ in range(3):
            layer.zero_grad()
            layer(x.to(device)).sub(1).square().mean().backward()
            step()
        return layer.weight.detach()

    assert_same(train("ponte"), train("cpu"), strides=False, rtol=0, atol=tolerance)
