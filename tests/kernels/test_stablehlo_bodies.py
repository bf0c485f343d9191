"""The bodies of PJRT targets: written by hand, or exported from JAX and Pallas."""

import inspect
import re

import pytest
import torch
import torch_ponte
from defining import AXPY_STABLEHLO, define, is_float32, new_axpy, operands
from support import TARGET, check, not_on_neuron
from torch import Tensor

pytestmark = pytest.mark.skipif(TARGET == "host", reason="the host has no use for StableHLO")


def pallas_softmax():
    import jax
    from jax.experimental import pallas

    def softmax(x: Tensor, scale: float, rows: int) -> Tensor:
        return (x * scale).softmax(-1)

    def block(x, y):
        powers = jax.numpy.exp(x[...] - x[...].max(-1, keepdims=True))
        y[...] = powers / powers.sum(-1, keepdims=True)

    def tiled(x, scale, rows):
        spec = pallas.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
        shape, grid = jax.ShapeDtypeStruct(x.shape, x.dtype), (len(x) // rows,)
        call = pallas.pallas_call(
            block, shape, grid=grid, in_specs=[spec], out_specs=spec, interpret=True
        )
        return call(x * scale)

    kernel = define(softmax)
    kernel.register_stablehlo(torch_ponte.jax_op(tiled), when=lambda x, _, rows: len(x) % rows == 0)
    return kernel


@pytest.mark.compiles_long
def test_pallas_and_handwritten_bodies_join_one_compiled_program():
    softmax, axpy, (x, y) = pallas_softmax(), new_axpy(), operands(4, 6)

    def program(x, y):
        return softmax(axpy(softmax(x.sin(), 2.0, 2), y), 0.5, 1).log()

    compiled = torch.compile(program, backend="ponte", fullgraph=True)
    for _ in range(3):
        torch.ponte.reset_stats()
        torch.testing.assert_close(compiled(x, y).cpu(), program(x.cpu(), y.cpu()))
        assert [torch.ponte.stats()[key] for key in ("ops", "kernels")] == [5, 1]
    assert torch_ponte.export_stablehlo(program, x, y).count("stablehlo.while") == 2
    dtypes = 3 if TARGET == "neuron" else 4  # float64 is one
    assert softmax.verify(x, 1.5, 2) == {"stablehlo": dtypes * 7}


@not_on_neuron("float64")
def test_a_jax_body_mutates_ignores_and_keeps_64_bits():
    def advance(count: Tensor, unused: Tensor, bias: Tensor | None, *, by: int) -> Tensor:
        count += by
        return count.double() / 3

    kernel = define(advance, mutates_args=["count"])
    kernel.register_stablehlo(
        torch_ponte.jax_op(lambda n, _, bias, *, by: (n + by, (n + by).astype("float64") / 3))
    )
    check(kernel, torch.tensor([2**40, 5, 7])[::2], torch.ones(2), None, by=3)
    assert "func.call" in torch_ponte.export_stablehlo(
        lambda x: kernel(x, x, None, by=1), torch.tensor([1])
    )


@not_on_neuron("Sharding call")
def test_a_module_keeps_its_own_names_and_its_custom_calls(tmp_path):
    (path := tmp_path / "body.mlir").write_text(
        """
        // As a tool prints one: @main { "
        #here = loc("func.func @main }":1:2)
        !t = $x
        module @named attributes {mhlo.num_replicas = 1 : i32} {
          func.func private @helper(%x: !t loc(#here)) -> !t {
            %0 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"} : (!t) -> !t
            %1 = stablehlo.OPERATION %0, %0 : !t loc(#later)
            return %1 : !t
          }
          func.func public @main(%x: !t, %y: !t, %alpha: $alpha) -> !t {
            %0 = call @helper(%x) : (!t) -> !t
            return %0 : !t
          }
        } loc(#here)
        #later = loc("helper"(#here))
        """
    )
    square = new_axpy(stablehlo=path.read_text().replace("OPERATION", "multiply"))
    path.write_text(path.read_text().replace("OPERATION", "add"))
    double, x = new_axpy(stablehlo=path), torch.tensor([3.0]).to("ponte")
    assert double(square(double(x, x), x), x).item() == 72
    assert "custom_call @Sharding" in torch_ponte.export_stablehlo(double, x, x)


def test_a_bad_module_fails_at_its_line_and_affects_nothing_else():
    axpy, (x, y) = new_axpy(), operands(2)
    line = inspect.currentframe().f_lineno + 4
    axpy.register_stablehlo(
        """
        func.func @main(%x: $x, %y: $y, %alpha: $alpha) -> $x {
          %0 = stablehlo.add %x, %nothing : $x
          return %0 : $x
        }
        """,
        when=is_float32,
    )
    pending = x + 1
    with pytest.raises(RuntimeError, match=rf"{re.escape(__file__)}:{line}:\d+: .*undeclared"):
        axpy(x, y)
    axpy.register_stablehlo(AXPY_STABLEHLO.replace("$x", "tensor<3xf32>").replace("$y", "$x"))
    with pytest.raises(RuntimeError, match=r"does not compile for \(tensor<2xf32>, "):
        axpy(x, y)
    torch.testing.assert_close(pending.cpu(), x.cpu() + 1)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_a_module_in_another_encoding_is_refused_by_name(tmp_path, encoding, line):
    path = tmp_path / "axpy.mlir"
    path.write_text(f"\n// café{AXPY_STABLEHLO}", encoding=encoding)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}:{line} is not UTF-8"):
        new_axpy().register_stablehlo(path)


def test_verify_catches_a_wrong_module():
    axpy = new_axpy(stablehlo=AXPY_STABLEHLO.replace("stablehlo.add", "stablehlo.subtract"))
    with pytest.raises(AssertionError, match=r"the stablehlo body of .*axpy got result 0 wrong"):
        axpy.verify(*torch.randn(2, 3))
