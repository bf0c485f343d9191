"""How often graphs compile, what is in them, and the cache on disk."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import TARGET, run_python

MOST_MAPPINGS = int(Path("/proc/sys/vm/max_map_count").read_text())

TRAINING = """
    import json, torch
    from torch import nn

    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))
        for _ in range(2)
    ]
    model = nn.Sequential(nn.Embedding(10, 8), *blocks).to("ponte")
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    tokens, counts = torch.randint(10, (64,)).to("ponte"), []
    for step in range(6):
        loss = model(tokens[step : step + 8]).square().mean()
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        torch.ponte.synchronize()
        counts.append(torch.ponte.stats()["compilations"])
    print(json.dumps([counts, loss.item()]))
    """
SMALL = """
    import torch
    print((torch.arange(5.0).to("ponte") * 2).sum().item(), torch.ponte.stats()["compilations"])
    """


@pytest.mark.skipif(TARGET != "xla-cpu", reason="it counts the CPU plugin's kernels")
def test_arithmetic_that_is_kept_as_written_still_fuses(tmp_path):
    run_python(
        """
        import torch
        a, b, c = (torch.rand(128, 512).to("ponte") for _ in range(3))
        ((a * b + c) / (b.sqrt() / c + a * a)).exp().log().cpu()
        """,
        PONTE_CACHE_DIR=str(tmp_path),
        XLA_FLAGS=f"--xla_dump_to={tmp_path}",
    )
    (module,) = tmp_path.glob("*after_optimizations.txt")
    assert module.read_text().count(" fusion(") == 1


@pytest.mark.compiles_long
def test_training_stops_compiling_and_a_second_process_never_starts(tmp_path):
    runs = [run_python(TRAINING, PONTE_CACHE_DIR=str(tmp_path)).stdout for _ in range(2)]
    (cold, cold_loss), (warm, warm_loss) = map(json.loads, runs)
    assert cold[0] > 0
    assert cold[2:] == [cold[2]] * 4
    assert (warm, warm_loss) == ([0] * 6, cold_loss)


@pytest.mark.compiles_long
def test_identical_layers_share_an_executable_in_a_loop_with_no_read(tmp_path):
    done = run_python(
        """
        import torch
        x = torch.ones(2, 4).to("ponte")
        weights = [torch.randn(4, 4).to("ponte") for _ in range(200)]
        for weight in weights:
            for function in (torch.sin, torch.tanh, torch.neg, torch.abs, torch.cos):
                x = function(x @ weight) + x * 0.5 - 1
        torch.ponte.synchronize()
        print(*map(torch.ponte.stats().get, ("compilations", "flushes")))
        """,
        PONTE_CACHE_DIR=str(tmp_path),
    )
    compilations, flushes = map(int, done.stdout.split())
    assert compilations <= 6
    assert flushes > 100


@pytest.mark.slow
def test_a_damaged_or_unwritable_cache_costs_only_a_compile(tmp_path):
    def run(folder):
        done = run_python(SMALL, PONTE_CACHE_DIR=str(folder))
        return done.stdout + done.stderr

    assert run(tmp_path) == "20.0 1\n"
    (entry,) = (tmp_path / "executables").iterdir()
    whole = entry.read_bytes()
    for damaged in (whole[:-9], whole[:-200] + bytes(b ^ 1 for b in whole[-200:])):
        entry.write_bytes(damaged)
        assert run(tmp_path) == "20.0 1\n"
    assert run(tmp_path) == "20.0 0\n"
    assert run(entry / "below a file") == "20.0 1\n"

    command = "from torch_ponte._cli import main; main(['cache']); main(['cache', 'clear'])"
    shown = run_python(command, PONTE_CACHE_DIR=str(tmp_path)).stdout
    assert re.findall(r"Executables +(\d+)", shown) == ["1", "0"]
    assert not entry.exists()


@pytest.mark.slow
@pytest.mark.skipif(TARGET != "xla-cpu" or MOST_MAPPINGS > 100_000, reason="it has no such limit")
def test_executables_never_use_up_the_memory_mappings():
    run_python(
        f"""
        import mmap, torch
        x = torch.ones(20_000).to("ponte")
        (x + 1).cpu()
        in_use = len(open("/proc/self/maps").readlines())
        ballast = [mmap.mmap(-1, 1) for _ in range({MOST_MAPPINGS} - in_use - 3500)]
        for n in range(60):
            sums = [x[: 100 * n + i + 1].sum() for i in range(20)]
            assert [y.item() for y in sums] == [100 * n + i + 1 for i in range(20)]
        """
    )


def test_an_unpadded_changing_shape_gives_one_warning_with_its_line_and_dimension():
    done = run_python(
        """\
        import torch
        for length in range(10, 26):
            x = torch.ones(3, length).to("ponte")
            x.exp().sum().item()
            x.neg().cpu()
        """,
        PONTE_PAD="off",
    )
    (warning,) = re.findall(r".*keeps compiling.*", done.stderr)
    assert warning.startswith("<string>:4: UserWarning")
    assert "dimension 1 of a f32[3, 24] tensor keeps changing: it has been 10, 11, 12" in warning


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    run_python(
        """
        import torch

        def step():
            x = torch.ones(1, 2, 4, 4).to("ponte").requires_grad_()
            y = torch.nn.functional.conv2d(x @ x, x)
            y.sum().backward()
            torch.ponte.synchronize()

        step()
        with torch.ponte.precision("High"):
            step()
        assert torch.get_float32_matmul_precision() == "highest"
        torch.set_float32_matmul_precision("medium")
        step()

        large = torch.zeros(100, 100).to("ponte")
        large[3, 5:9] = torch.ones(9, 9).to("ponte")[:4, :8:2].t()[1]
        torch.ponte.synchronize()
        """,
        PONTE_DUMP=str(folder),
    )
    return [path.read_text() for path in sorted(folder.glob("*.mlir"))]


def test_precision_reaches_every_product_forward_and_backward(modules):
    convolutions = 4 if TARGET == "xla-cpu" else 3  # one finds where a NaN weight would reach
    for module, precision in zip(modules[:3], ["HIGHEST", "HIGH", "DEFAULT"], strict=True):
        assert (module.count("dot_general"), module.count(".convolution")) == (3, convolutions)
        assert re.findall(r"<precision (\w+)>", module) == [precision] * 2 * (3 + convolutions)


def test_views_are_slices_and_a_dead_input_is_donated(modules):
    assert "tensor<100x100xf32> {tf.aliasing_output = 0" in modules[3]
    assert "dynamic_update_slice" in modules[3]
    assert not re.search("gather|scatter", modules[3])


def test_an_exported_module_runs(shim):
    run_python(
        """
        import os, torch, torch_ponte

        def function(x):
            y = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
            return (y * 0.3 + x[:, :, 1:2]).mT

        x = torch.randn(1, 2, 4, 4)
        os.environ["SHIM_PROGRAM"] = torch_ponte.export_stablehlo(function, x)
        on_device = x.to("ponte")
        torch.testing.assert_close(on_device.neg().cpu(), function(x))
        """,
        **shim,
    )


def test_an_offset_is_compiled_in_until_it_changes(tmp_path):
    done = run_python(
        """
        import torch
        x = torch.randn(64, 128)
        on_device = x.to("ponte")
        def rotated(x, row):
            pair = x[row : row + 2] * 2
            return torch.cat([-pair[:, 64:], pair[:, :64]], 1)
        for row in (3, 3, 7, 11, 3):
            assert torch.equal(rotated(on_device, row).cpu(), rotated(x, row))
            print(torch.ponte.stats()["compilations"], end=" ")
        """,
        PONTE_CACHE_DIR=str(tmp_path / "cache"),
        PONTE_DUMP=str(tmp_path),
    )
    assert done.stdout == "1 1 2 2 2 "
    modules = [path.read_text() for path in tmp_path.glob("*.mlir")]
    assert sorted(module.count("dynamic_slice") for module in modules) == [0, 1]


def test_offsets_that_change_in_turn_stop_compiling():
    x = torch.randn(8, 140)
    on_device, starts = x.to("ponte"), [0] * 8

    def total(x):
        return sum(x[i, start : start + 128] for i, start in enumerate(starts))

    for i in range(8):
        starts[i] = 5
        torch.testing.assert_close(total(on_device).cpu(), total(x))
    assert torch.ponte.stats()["compilations"] <= 4


def test_threads_that_take_turns_compile_nothing_new():
    x = torch.randn(4, 4).to("ponte")

    def serve(turn):
        y = x + 1
        for function in (torch.sin, torch.tanh, torch.cos) * 2:
            turn()
            y = function(y @ x)
        return y.cpu()

    expected = serve(lambda: None)
    torch.ponte.reset_stats()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(serve, [threading.Barrier(3).wait] * 3))
    assert torch.ponte.stats()["compilations"] == 0
    assert all(torch.equal(result, expected) for result in results)


def test_a_read_leaves_what_another_thread_still_needs():
    with ThreadPoolExecutor(1) as other:
        x = torch.arange(4.0).to("ponte")
        doubled = x * 2
        theirs = other.submit(lambda x, y: (x + y, y.max(0)), x, doubled).result()
        mine = doubled + theirs[1].values
        del x, doubled
        assert mine.tolist() == [6, 8, 10, 12]
        assert other.submit(theirs[0].tolist).result() == [0, 3, 6, 9]
        assert theirs[1].indices.item() == 3


@pytest.mark.skipif(TARGET != "xla-cpu", reason="it reads the CPU plugin's options")
def test_joining_many_tensors_is_a_program_that_is_not_optimized(tmp_path):
    run_python(
        """
        import torch
        parts = [torch.full((200,), float(i)) for i in range(200)]
        joined = torch.cat([part.to("ponte") for part in parts]).sqrt()
        torch.testing.assert_close(joined.cpu(), torch.cat(parts).sqrt())
        """,
        PONTE_CACHE_DIR=str(tmp_path),
    )
    keys = [x.read_bytes().partition(b"func.return")[0] for x in tmp_path.glob("executables/*")]
    found = [(b"concatenate" in key, b"xla_backend_optimization_level" in key) for key in keys]
    assert sorted(found) == [(False, False), (True, True)]
