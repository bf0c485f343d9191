"""Eight-bit floats: casts that agree in every bit, moving them, and the scaled product."""

import pytest
import torch
import torch.nn.functional as F
from support import TARGET, check, check_raises, copies, host_only

E4M3, E5M2, E8M0 = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu
DTYPES = [E4M3, E5M2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, E8M0]


def every(dtype):
    bits = torch.uint8 if dtype.itemsize == 1 else torch.int16
    return torch.arange(256**dtype.itemsize).to(bits).view(dtype)


def check_bytes(function, *args):
    results = [function(*copies(args, device)) for device in ("ponte", "cpu")]
    for got, wanted in zip(*results, strict=True):
        assert (got.dtype, got.stride()) == (wanted.dtype, wanted.stride())
        assert torch.equal(got.cpu().view(torch.uint8), wanted.view(torch.uint8))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_value_widens_exactly(dtype):
    # The least e8m0 is a subnormal float32, which XLA flushes.
    x = every(dtype)[dtype == E8M0 and TARGET != "host" :]
    check(lambda x: (x.float(), x.bfloat16(), x.double(), x.cfloat(), x.bool()), x, rtol=0, atol=0)
    assert torch.equal(x.to("ponte").float().signbit().cpu(), x.float().signbit())


@pytest.mark.parametrize("dtype", DTYPES)
def test_narrowing_agrees_in_every_bit(dtype):
    # Every tie is a bfloat16, so these lie on each of them and just to either side.
    ties = every(torch.bfloat16).float().view(torch.int32)
    singles = torch.cat([ties - 1, ties, ties + 1]).view(torch.float32)
    sources = [every(torch.bfloat16), singles, torch.arange(-600, 600)]
    if TARGET == "host":
        sources += [every(torch.float16), singles.double() * (1 + 2**-40), *map(every, DTYPES)]
    check_bytes(lambda *sources: [x.to(dtype) for x in sources], *sources)


@pytest.mark.parametrize("dtype", [E4M3, *(pytest.param(d, marks=host_only) for d in DTYPES[1:4])])
def test_moving_keeps_the_bytes(dtype):
    def move(x, index):
        y = x.clone()
        y[index] = x[:3]
        y[:, 1].fill_(0.3)
        y[5].zero_()
        y[6:8] = x.t()[:2]
        chosen = torch.where(index[:, None] > 3, x[:3], x[3:6])
        return y, chosen, torch.cat([x, y], 1), x[index], x.flip(0), F.pad(x, (1, 2), value=-2.0)

    check_bytes(move, every(dtype).view(16, 16), torch.tensor([15, 0, 9]))


def test_comparing_goes_by_value():
    x = every(E4M3)
    check(
        lambda x, y: (x == y, x != x, x.isnan(), x.abs().float(), (x * y).float()), x, x.roll(128)
    )


def operands():
    return torch.randn(6, 32).to(E4M3), torch.randn(16, 32).to(E5M2).t()


@pytest.mark.parametrize("shapes", [((), (1,)), ((6, 1), (1, 16))], ids=["tensor", "row"])
def test_scaled_mm(shapes):
    recipe = F.ScalingType.RowWise if shapes[0] else F.ScalingType.TensorWise

    def multiply(a, b, of_a, of_b, bias):
        return (
            torch._scaled_mm(a, b, of_a, of_b, out_dtype=torch.float32),
            torch._scaled_mm(a, b.contiguous(), of_a, of_b, bias, out_dtype=torch.bfloat16),
            torch._scaled_mm(a, b, of_a, of_b, None, of_a.sum(), out_dtype=E5M2).float(),
            torch._scaled_mm(a, b, of_a, of_b).float(),
            F.scaled_mm(a, b, of_a, recipe, of_b, recipe, bias=bias),
        )

    scales = [torch.rand(shape) + 0.5 for shape in shapes]
    check(multiply, *operands(), *scales, torch.randn(16).bfloat16())


@host_only
@pytest.mark.parametrize(
    "expression",
    [
        "a + a", "a.sum()", "a * 2", "a < a", "a.fill_(1e9)", "torch.cat([a, b.t()])",
        "a.index_put_((a.isnan(),), a[0, 0].clone())",
        "torch.cat([a, a.view(torch.uint8)])", "torch._scaled_mm(a, b, s, s.expand(1, 16) + 0)",
        "torch._scaled_mm(a.float(), b, s, s)", "torch._scaled_mm(a, b, s.double(), s)",
        "torch._scaled_mm(a, a, s, s)", "torch._scaled_mm(a, b, s, s, bias=s[None])",
    ],
)  # fmt: skip
def test_raises_as_the_cpu_does(expression):
    check_raises(eval(f"lambda a, b, s: {expression}"), *operands(), torch.tensor(1.0))


def test_a_scale_with_too_many_dimensions():
    x = torch.ones(16, 16).to(torch.float8_e4m3fn)
    check_raises(torch._scaled_mm, x, x.t(), torch.ones(1), torch.ones(1, 1, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, E4M3])
def test_a_double_beside_a_tie_is_rounded_as_this_version_does(dtype):
    tie = 1 + torch.finfo(dtype).eps / 2
    near = [tie + 2**-40, tie - 2**-40, -tie - 2**-40, tie, 1e300, -1e-300, torch.inf]

    def narrow(x):
        filled = [x.new_full((2,), number, dtype=dtype) for number in near[:4]]
        return [x.to(dtype), x.new_empty(x.shape, dtype=dtype).copy_(x), *filled]

    check_bytes(narrow, torch.tensor(near, dtype=torch.float64))
