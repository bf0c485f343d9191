"""Ponte starts and computes on plugins that refuse what Neuron and the TPU refuse."""

import os
import subprocess
from pathlib import Path

import pytest
import strict
from support import TARGET, run_python

pytestmark = pytest.mark.skipif(TARGET != "xla-cpu", reason="they are built on XLA's CPU plugin")

ON_TWO_DEVICES = """
    import torch
    for device in ("ponte:0", "ponte:1"):
        x = torch.arange(3.0).to(device)
        assert x.mul_(2).tolist() == [0, 2, 4]
    print(torch.ponte.stats()["compilations"])
    """


def compilations(library, cache, **variables):
    variables |= {"PONTE_TARGET": str(library), "PONTE_CACHE_DIR": str(cache)}
    done = run_python(ON_TWO_DEVICES, **variables)
    assert "struct_size" not in done.stderr  # of a call whose failure Ponte would put up with
    return int(done.stdout)


def test_neuron_starts_and_its_devices_share_a_compile(strict_libraries, tmp_path):
    assert compilations(strict_libraries["neuron"], tmp_path) == 1


@pytest.mark.slow
def test_devices_that_cannot_share_a_compile_keep_one_each(strict_libraries, tmp_path):
    arguments = strict_libraries["neuron"], tmp_path
    assert [compilations(*arguments, STRICT_LOADS_AS_BUILT="1") for _ in range(2)] == [2, 0]


@pytest.mark.slow
def test_neurons_cache_follows_its_compilers_version(strict_libraries, tmp_path):
    program, packages = tmp_path / "bin/neuronx-cc", tmp_path / "lib/python3.12/site-packages"
    program.parent.mkdir()
    program.touch(0o700)
    (packages / "neuronx_cc-2.1.dist-info").mkdir(parents=True)
    arguments = strict_libraries["neuron"], tmp_path / "cache"
    path = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    assert compilations(*arguments, **path) == 1
    assert compilations(*arguments, **path) == 0
    (packages / "neuronx_cc-2.1.dist-info").rename(packages / "neuronx_cc-2.2.dist-info")
    assert compilations(*arguments, **path) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vendor", "minor", "count"),  # before 0.71, an executable loads only where it was built for
    [("neuron", 54, 2), ("neuron", 77, 1), ("neuron", 120, 1), ("tpu", 999, 1)],
)
def test_other_versions_get_their_own_sizes(strict_libraries, tmp_path, vendor, minor, count):
    arguments, version = (strict_libraries[vendor], tmp_path), {"STRICT_MINOR_VERSION": str(minor)}
    assert [compilations(*arguments, **version) for _ in range(2)] == [count, 0]


@pytest.mark.slow
def test_the_version_whose_functions_are_out_of_order_is_refused(strict_libraries):
    variables = {"PONTE_TARGET": str(strict_libraries["tpu"]), "STRICT_MINOR_VERSION": "56"}
    assert "version 0.56" in run_python(ON_TWO_DEVICES, succeeds=False, **variables).stderr


def test_the_tpu_is_compiled_for_as_torchtpu_does_in_eager_mode(strict_libraries, tmp_path):
    from jax._src.config import EffortLevel
    from jaxlib.xla_client import CompileOptions

    variables = {"STRICT_RECORD": str(tmp_path), "STRICT_LOADS_AS_BUILT": "1"}
    assert compilations(strict_libraries["tpu"], tmp_path, **variables) == 2
    options = [CompileOptions.ParseFromString(x.read_bytes()) for x in tmp_path.glob("*.options")]
    assert [x.executable_build_options.optimization_level for x in options] == [
        EffortLevel.O1.value
    ] * 2
    assert len({x.device_assignment.serialize() for x in options}) == 2


def test_the_tpu_gets_the_bits_of_a_float64_from_its_value(strict_libraries):
    run_python(
        """
        import torch
        from support import check
        torch.manual_seed(0)
        x = torch.randn(4000, dtype=torch.float64).ldexp(torch.randint(-1000, 1020, (4000,)))
        limits = torch.finfo(x.dtype)
        x[:8] = x.new_tensor([0, -0.0, 1, 2, -torch.inf, torch.nan, limits.max, limits.tiny])
        check(lambda x: (x.view(torch.int64) + 0, x.signbit(), x.argsort(stable=True)), x)
        """,
        PONTE_TARGET=str(strict_libraries["tpu"]),
        PONTE_FALLBACK="error",
    )


@pytest.mark.slow
def test_neuron_gets_flex_attention_without_a_loop(strict_libraries):
    run_python(
        """
        import torch
        from support import check
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention
        def attend(x):
            mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 256, 256, x.device)
            return flex_attention(x, x, x, block_mask=mask)
        check(attend, torch.randn(1, 2, 256, 16), rtol=1e-4, atol=1e-4)
        """,
        PONTE_TARGET=str(strict_libraries["neuron"]),
    )


@pytest.mark.slow
def test_the_cuda_libraries_that_pip_installed_are_loaded_first(tmp_path):
    folder = tmp_path / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    (folder / "libcudart.so.13").write_text("it does not load, which is no error")
    command = [os.environ.get("CC", "cc"), "-shared", "-Wl,-soname,libcufft.so.99", "-xc", "-"]
    subprocess.run([*command, "-o", folder / "libcufft.so.99"], input=b"int x;", check=True)
    run_python(
        f"""
        import ctypes, pytest, sys
        sys.path.insert(0, {str(tmp_path)!r})
        import torch
        with pytest.raises(OSError, match="libcufft"):
            ctypes.CDLL("libcufft.so.99")
        assert torch.ones(1, device="ponte").item() == 1
        ctypes.CDLL("libcufft.so.99")
        """,
        PONTE_TARGET=str(strict.build("cuda", tmp_path)),
    )


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["neuron", "tpu"])
def test_models_agree_with_the_cpu_and_never_fall_back(strict_libraries, tmp_path, vendor):
    run_python(
        f"""
        import sys
        sys.path.append({str(Path(__file__).parents[1] / "models")!r})
        from test_architectures import EVERYDAY, test_transformers, torch
        for name in EVERYDAY:
            torch.manual_seed(0)
            test_transformers(name)
        assert torch.ponte.stats()["compilations"] >= len(EVERYDAY)
        """,
        PONTE_TARGET=str(strict_libraries[vendor]),
        PONTE_CACHE_DIR=str(tmp_path),
        PONTE_FALLBACK="error",
    )


@pytest.mark.compiles_long
def test_an_nki_kernel_reaches_neuron_as_its_jax_lowering_wrote_it(strict_libraries, tmp_path):
    """NKI does not install here. A primitive stands in, which lowers to a call of that form."""
    run_python(
        """
        import jax.extend, pytest, torch, torch_ponte
        from jax._src import xla_bridge
        from jax.interpreters import mlir

        xla_bridge.register_backend_factory("neuron", None)
        nki_call = jax.extend.core.Primitive("nki_call")
        nki_call.def_abstract_eval(lambda x, config: x)

        def lower(context, x, config):
            write = jax.ffi.ffi_lowering(
                "AwsNeuronCustomNativeKernel", backend_config=config, api_version=1,
                operand_output_aliases={0: 0}, skip_ffi_layout_processing=True,
            )
            return write(context, x)

        mlir.register_lowering(nki_call, lower, platform="neuron")

        def copy_with(name, config):
            @torch_ponte.kernel(f"test::{name}")
            def copy(x: torch.Tensor) -> torch.Tensor:
                return x.clone()

            body = torch_ponte.jax_op(lambda x: nki_call.bind(x, config=config))
            copy.register_stablehlo(body, targets=["neuron"])
            return copy

        x = torch.arange(4.0).to("ponte")
        assert (copy_with("right", "eyJhIjogMX0=")(x * 2) + x).tolist() == [0, 3, 6, 9]
        with pytest.raises(RuntimeError, match="NKI: the configuration is not JSON in base64"):
            copy_with("wrong", "text")(x)
        """,
        PONTE_TARGET=str(strict_libraries["neuron"]),
        PONTE_DUMP=str(tmp_path),
        JAX_PLATFORMS="cpu",
    )
    (joined,) = [x for path in tmp_path.glob("*.mlir") if "multiply" in (x := path.read_text())]
    (call,) = [line for line in joined.splitlines() if "@AwsNeuronCustomNativeKernel" in line]
    assert 'backend_config = "eyJhIjogMX0="' in call
    assert "operand_index = 0" in call
