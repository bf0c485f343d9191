"""A size that keeps changing compiles once for each bucket, and changes no result."""

import itertools
import math
import random
import re

import pytest
import torch
import torch.nn.functional as F
from support import TARGET, check, not_on_neuron, run_python
from torch_ponte import _bridge

pytestmark = pytest.mark.skipif(TARGET == "host", reason="it compiles nothing, so it pads nothing")


def compilations():
    torch.ponte.synchronize()
    return sum(torch.ponte.stats()[name] for name in ("compilations", "compiled_ahead"))


def index(x, size):
    return (x[..., 0] * 1000).long().remainder(size)


def written(x):
    y = x.clone()
    y[:, 1:-1] += x[:, :-2] * x[:, 2:]
    y[1, -1] = 7
    return y


def attend(x, **options):
    heads = x.view(3, -1, 2, 4).transpose(1, 2)
    return F.scaled_dot_product_attention(heads, heads.sin(), heads.cos(), **options)


# Each takes a [3, length, 8] tensor.
FUNCTIONS = {
    "linear": lambda x: F.linear(x, x[:, 0]).view(-1, 3).relu(),
    "folds": lambda x: (x.mean(1), x.amax((0, 1)), x.var(), x.softmax(1), x.argmin(1)),
    "scans": lambda x: (x.cumsum(1), x.flatten(0, 1).cumsum(0), (x > 0).long().cumsum(1)),
    "products": lambda x: x.mT @ (x @ x.mT) @ x,
    "slices": lambda x: x[:, 1:] * x[:, :-1] + x[:, -1:] + x[:, :3].sum(),
    "writes": written,
    "joins": lambda x: torch.cat([x[:, :1], x, x.flip(1)], 1).flatten(0, 1),
    "transposed reshape": lambda x: x.transpose(0, 1).reshape(x.shape) + x,
    "positions": lambda x: (x @ x.mT).tril() + torch.arange(x.shape[1], device=x.device),
    "gather": lambda x: x[..., 1].gather(1, index(x, x.shape[1])),
    "scatter": lambda x: x[0].index_add(0, index(x, x.shape[1])[1], x[2]),
    "loss": lambda x: F.cross_entropy(x.flatten(0, 1), index(x, 8).flatten()),
    "convolution": lambda x: F.conv1d(
        x.mT.contiguous(), x[:, :3].mT.contiguous(), stride=2, padding=2
    ),
    "pooling": lambda x: F.max_pool2d(x.mT, 3, 1, 1, return_indices=True),
    "attention": lambda x: (attend(x), attend(x, is_causal=True)),
    "masked attention": lambda x: attend(x, attn_mask=x[:, None, None, :, 0] > -1),
    "bits": lambda x: x.detach().view(torch.int16) + 1,
    "sort": pytest.param(
        lambda x: (*x.sort(1), *x.topk(3, 1), x.flatten().argsort()), marks=not_on_neuron("sort")
    ),
}


@pytest.mark.parametrize(
    "function", [pytest.param(f, id=name) if callable(f) else f for name, f in FUNCTIONS.items()]
)
def test_a_bucket_shares_its_programs(function):
    def check_at(length):
        check(function, torch.randn(3, length, 8, requires_grad=True), rtol=1e-3, atol=1e-3)

    for length in (35, 37, 41):
        check_at(length)
    before = compilations()
    for length in (38, 34):
        check_at(length)
    assert compilations() == before
    assert torch.ponte.stats()["padding_waste"] > 0
    assert torch.ponte.stats()["unpadded_nodes"] == 0


@pytest.fixture
def padded_at_random():
    yield _bridge.pad_at_random
    _bridge.pad_at_random(0)


def test_padding_changes_no_random_draw(padded_at_random):
    def draws():
        torch.manual_seed(3)
        x = torch.rand(3, 19, 7, device="ponte")
        return x.cpu(), F.dropout(x.transpose(0, 1)).cpu(), torch.ponte.get_rng_state()

    results = []
    for seed in (2, 3, 5):
        padded_at_random(seed)
        results.append(draws())
    assert torch.ponte.stats()["padding_waste"] > 0
    exact = run_python(
        """
        import torch
        torch.manual_seed(3)
        x = torch.rand(3, 19, 7, device="ponte")
        print(x.tolist(), torch.nn.functional.dropout(x.transpose(0, 1)).tolist())
        """,
        PONTE_PAD="off",
    )
    for x, dropped, state in results:
        assert f"{x.tolist()} {dropped.tolist()}\n" == exact.stdout
        assert state.equal(results[0][2])


def test_an_error_names_the_true_size_and_loses_nothing():
    for length in (20, 21, 22, 23):
        x, positions = torch.ones(length, 5).to("ponte"), torch.arange(length).to("ponte")
        x.mul_(2).index_add_(0, positions, x + 1).cpu()
        assert x.sum().item() == 25 * length
        x.index_add_(0, positions + 1, x + 1)
        with pytest.raises(
            RuntimeError, match=f"index {length} is out of bounds for size {length}$"
        ):
            x.cpu()
        assert x.cpu().equal(torch.full((length, 5), 5.0))
    assert torch.ponte.stats()["padding_waste"] > 0


def test_a_padded_tensor_goes_wherever_another_does():
    for length in (26, 27, 28, 29):
        data = torch.randn(2, length, 3)
        x = data.to("ponte").neg().tanh().neg()
        torch.ponte.synchronize()
    assert torch.ponte.stats()["padding_waste"] > 0
    torch.testing.assert_close(x[1, 5:].cpu(), data[1, 5:].tanh())
    pinned = torch.empty(x.shape, pin_memory=True).copy_(x, non_blocking=True)
    torch.ponte.synchronize()
    torch.testing.assert_close(pinned, data.tanh())
    doubled = torch.compile(lambda x: x * 2, backend="ponte")
    for _ in range(2):
        torch.testing.assert_close(doubled(x).cpu(), data.tanh() * 2)


def test_the_stages_of_a_network_stay_exact():
    widths = [40, 42, 44, 46, 48, 47]
    layers = [torch.nn.Linear(m, n).to("ponte") for m, n in itertools.pairwise(widths)]
    for _ in range(3):
        x = torch.ones(5, 40).to("ponte")
        for layer in layers:
            with torch.ponte.eager_mode("strict"):
                x = layer(x)
        x.cpu()
    assert torch.ponte.stats()["padding_waste"] == 0


def test_weights_that_are_read_one_by_one_stay_exact():
    weights = [torch.ones(3 * 2**i, 5).to("ponte") for i in range(15)]
    assert [x.cosh().amin().item() for x in weights] == pytest.approx([math.cosh(1)] * 15)
    assert torch.ponte.stats()["padding_waste"] == 0


def test_a_data_set_that_is_on_the_device_already():
    lengths = random.Random(0).sample(range(130, 190), 12)
    inputs = [torch.ones(length, 3).to("ponte") for length in lengths]
    for x in inputs:
        before = compilations()
        assert x.acos().add(2).sum().item() == 6 * len(x)
    assert compilations() == before


def test_a_tensor_that_grows_by_a_write():
    x = torch.ones(66, 1100).to("ponte")
    for step in range(16):
        x = F.pad(x, (0, 0, 0, 1), value=1)
        assert x.sum().item() == x.numel()
        if step == 7:
            before = compilations()
    assert compilations() == before


def test_a_node_with_no_rule_is_counted_and_its_line_is_named():
    done = run_python(
        """\
        import pytest, torch
        for length in range(10, 28):
            x = torch.ones(3, length).to("ponte")
            assert torch.fft.rfft(x * 2).real[0, 0].item() == pytest.approx(2 * length, 1e-4)
        assert torch.ponte.stats()["unpadded_nodes"] > 0
        """
    )
    (warning,) = re.findall(r".*keeps compiling.*", done.stderr)
    assert warning.startswith("<string>:4: UserWarning")


def counts_of(source, tmp_path, **variables):
    """The numbers that a program prints, from an empty cache."""
    prelude = """
        import copy, random, torch
        import torch.nn.functional as F
        torch.manual_seed(0)
        random.seed(0)

        def report():
            torch.ponte.synchronize()
            stats = torch.ponte.stats()
            assert not stats["fallbacks"], stats
            print(stats["compilations"] + stats["compiled_ahead"])
            torch.ponte.reset_stats()
        """
    done = run_python(prelude + source, PONTE_CACHE_DIR=str(tmp_path), **variables)
    assert "keeps compiling" not in done.stderr or variables
    return [int(line) for line in done.stdout.split()]


GROWING_CACHE = """
        def decode(device, weights, x):
            weights, x = weights.to(device), x.to(device)
            keys = values = torch.zeros(2, 0, 16, device=device)
            for _ in range(STEPS):
                q, k, v = (x @ weights).chunk(3, -1)
                keys, values = torch.cat([keys, k], 1), torch.cat([values, v], 1)
                x = (x + (q @ keys.mT / 4).softmax(-1) @ values).tanh()
                x.sum().item()
            return keys.cpu()

        given = torch.randn(16, 48) / 8, torch.randn(2, 1, 16)
        assert (decode("ponte", *given) - decode("cpu", *given)).abs().max() < 1e-3
        report()
        """


def test_a_cache_that_grows_by_cat(tmp_path):
    assert counts_of(GROWING_CACHE.replace("STEPS", "120"), tmp_path)[0] <= 20


def test_padding_can_be_turned_off(tmp_path):
    assert counts_of(GROWING_CACHE.replace("STEPS", "12"), tmp_path, PONTE_PAD="off")[0] >= 12


def test_selections_of_different_counts(tmp_path):
    source = """
        data = torch.randn(1000, 4)
        x, ranks = data.to("ponte"), torch.randperm(1000)
        for count in random.sample(range(1, 1000), 60):
            chosen = x[ranks.to("ponte") < count]
            torch.testing.assert_close(chosen.mean(0).cpu(), data[ranks < count].mean(0))
        report()
        """
    assert counts_of(source, tmp_path)[0] <= 16


LLAMA = """
        import transformers as hf
        config = hf.LlamaConfig(
            vocab_size=500, hidden_size=64, intermediate_size=160, num_hidden_layers=3,
            num_attention_heads=4, num_key_value_heads=2, pad_token_id=0, eos_token_id=None,
        )
        models = {"cpu": hf.LlamaForCausalLM(config).eval()}
        models["ponte"] = copy.deepcopy(models["cpu"]).to("ponte")

        def batch(length):
            mask = (torch.arange(length) >= torch.tensor([[0], [3]])).long()
            return {"input_ids": torch.randint(1, 500, (2, length)) * mask, "attention_mask": mask}

        def on(device, tensors):
            return {name: x.to(device) for name, x in tensors.items()}
        """


@pytest.mark.compiles_long
@pytest.mark.parametrize("options", ["", "past_key_values=hf.DynamicCache()"])
def test_generate(tmp_path, options):
    source = f"""
        for length in (11, 19):
            prompts = batch(length)
            expected, actual = (
                model.generate(**on(device, prompts), max_new_tokens=100, {options}).cpu()
                for device, model in models.items()
            )
            assert actual.equal(expected)
            report()
        """
    first, second = counts_of(LLAMA + source, tmp_path)
    assert first <= 40
    assert second == 0


@pytest.mark.compiles_long
@not_on_neuron("sort")
@pytest.mark.parametrize("options", ["num_beams=3", "do_sample=True, top_k=20, top_p=0.9"])
def test_beam_search_and_sampling_settle(tmp_path, options):
    source = f"""
        for length in (11, 19, 14, 17, 13):
            models["ponte"].generate(**on("ponte", batch(length)), max_new_tokens=40, {options})
            report()
        """
    assert counts_of(LLAMA + source, tmp_path)[-2:] == [0, 0]


@pytest.mark.compiles_long
@pytest.mark.parametrize("wrap", ["", "torch.compile(backend='ponte', dynamic=True)"])
def test_training_on_forty_lengths(tmp_path, wrap):
    source = f"""
        optimizers = {{k: torch.optim.AdamW(m.parameters(), 1e-3) for k, m in models.items()}}
        models["ponte"] = {wrap}(models["ponte"])
        for step, length in enumerate(random.sample(range(20, 100), 40)):
            inputs, losses = batch(length), []
            inputs["labels"] = inputs["input_ids"].where(inputs["attention_mask"] > 0, -100)
            for device, model in models.items():
                losses.append(model(**on(device, inputs), use_cache=False).loss)
                losses[-1].backward()
                optimizers[device].step()
                optimizers[device].zero_grad()
            assert abs(losses[0].item() - losses[1].item()) < 1e-3
            if step in (19, 39):
                report()
        """
    assert counts_of(LLAMA + source, tmp_path)[1] <= 2
