"""Errors, warnings, caches and the padding helper."""

import inspect

import pytest
import torch
from compiling import CALLS, compiled, graphs
from support import TARGET, check, run_python
from torch_ponte import pad_to_bucket


def line_of(function, offset):
    return f'File "{__file__}", line {inspect.getsourcelines(function)[1] + offset}'


def test_a_bad_index_points_to_its_line_however_the_graph_ran():
    def look_up(table, rows):
        doubled = table * 2
        return doubled[rows] + 1

    program, table = compiled(look_up), torch.ones(3).to("ponte")
    for _ in range(CALLS):
        with pytest.raises(IndexError, match="7") as caught:
            program(table, torch.tensor([7]).to("ponte")).cpu()
        assert line_of(look_up, 2) in str(caught.value)
    with pytest.raises(IndexError) as caught:
        look_up(table, torch.tensor([7]).to("ponte")).cpu()
    assert "compiled" not in str(caught.value)


@pytest.mark.falls_back
def test_so_does_an_error_in_the_middle_of_a_graph():
    def factor(x):
        shifted = x - 2
        with torch.no_grad():
            return torch.linalg.cholesky(shifted) * 2

    with pytest.raises(torch.linalg.LinAlgError) as caught:
        compiled(factor)(torch.eye(20).to("ponte"))
    assert line_of(factor, 3) in str(caught.value)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("setting", [{"mode": "max-autotune"}, {"options": {"trace": True}}])
def test_modes_and_options_say_that_they_do_nothing(setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))}=.* has no effect"):
        assert compiled(torch.neg, **setting)(torch.ones(1).to("ponte")).item() == -1


@pytest.mark.slow
def test_a_second_process_finds_both_caches(tmp_path):
    program = """
        import torch
        def loss(x):
            return torch.linalg.svdvals((x * 2).sin() + torch.tensor(1j, device=x.device)).sum()
        x = torch.eye(3).to("ponte").requires_grad_()
        torch.compile(loss, backend="ponte", dynamic=True)(x).backward()
        hits = torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"]
        print(x.grad.tolist(), hits, torch.ponte.stats()["compilations"], sep=";")
        """
    (tmp_path / "script.py").write_text(inspect.cleandoc(program))
    folders = {
        name: str(tmp_path / name) for name in ("TORCHINDUCTOR_CACHE_DIR", "PONTE_CACHE_DIR")
    }
    runs = [
        run_python(f"import runpy; runpy.run_path({str(tmp_path / 'script.py')!r})", **folders)
        for _ in range(2)
    ]
    first, second = (done.stdout.strip().split(";") for done in runs)
    assert (second[0], first[1], second[1]) == (first[0], "0", "1")
    assert second[2] == "0" or TARGET == "host"  # whose plans cost too little to keep
    for done in runs:
        assert "script.py:3: UserWarning: aten::_linalg_svd" in done.stderr


def test_padding_to_buckets():
    x = torch.arange(6).view(2, 3)
    assert pad_to_bucket(x, [8, 4, 2], value=-1).tolist() == [[0, 1, 2, -1], [3, 4, 5, -1]]
    assert pad_to_bucket(x, [3], dim=0).tolist() == [[0, 1, 2], [3, 4, 5], [0, 0, 0]]
    assert pad_to_bucket(x, range(1, 5)) is x
    with pytest.raises(ValueError, match=r"size 3, which fits none of the buckets \[1, 2\]"):
        pad_to_bucket(x, [2, 1])


def test_buckets_bound_the_compiles():
    program = compiled(lambda x: (x * 2).sum(), dynamic=True)
    for size in range(2, 17):
        assert program(pad_to_bucket(torch.ones(size), [8, 16]).to("ponte")).item() == 2 * size
    assert torch.ponte.stats()["compilations"] <= 2


@pytest.mark.parametrize("options", [{}, {"backend": "inductor"}, {"mode": "reduce-overhead"}])
def test_the_default_backend_is_pontes_for_the_device_and_inductor_for_the_cpu(
    options, monkeypatch
):
    from torch._inductor import compile_fx

    given = []
    monkeypatch.setattr(compile_fx, "compile_fx", lambda graph, *_, **__: given.append(1) or graph)
    function = torch.compile(lambda x: x.sin() + 1, fullgraph=True, **options)
    check(function, torch.randn(3, requires_grad=True))
    made_inside = torch.compile(lambda: torch.ones(2, device="ponte") * 2, **options)
    assert made_inside().tolist() == [2, 2]
    assert (graphs(), len(given)) == (3, 1)
