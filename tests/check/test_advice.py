"""Each piece of advice is followed, and its finding goes."""

import json
import sysconfig

import pytest
import tokenizers
import torch
import torch.nn.functional as F
import torch_ponte
import transformers as hf
from test_command import check
from test_findings import checked
from torch import nn
from torch.utils.data import DataLoader
from torch_ponte._check.findings import NO_KNOWN_FIX
from torch_ponte._check.observe import substitutes


def of_kind(kind, function, *args, chip="tpu"):
    report = checked(function, *args, chip=chip)
    assert report["ending"] in ("steps", "finished"), report["findings"]
    return [x for x in report["findings"] if x["kind"] == kind]


def ones(*sizes, **options):
    return torch.ones(*sizes, device="ponte", **options)


def overflowing(scale):
    return (torch.arange(4, device="ponte") * scale).sum()


def nan():
    return torch.full((2,), torch.nan, device="ponte")


def total_of(read):
    total = 0
    for _ in range(5):
        total += read(ones(2).sum())
    return float(total)


def rows(select):
    for count in range(2, 9):
        x = torch.arange(16.0, device="ponte")
        select(x, x < count).sum()


def transposed(prepare):
    x = prepare(ones(128, 64).t())
    for _ in range(3):
        x.exp()


# For each: the chip, the kind, some of the advice, and the program before and after.
# fmt: off
ADVICE = {
    "int64": ("trainium", "int64", "remainder",
              lambda: overflowing(2**31), lambda: overflowing(2**31 % 1009)),
    "float64": ("trainium", "float64", "use float32",
                lambda: ones(2, dtype=torch.float64) / 3, lambda: ones(2) / 3),
    "pairs": ("tpu", "float64", "between 1e-30",
              lambda: ones(2, dtype=torch.float64) * 1e-60,
              lambda: ones(2, dtype=torch.float64) * 1e-20),
    "integer sum": ("trainium", "integer-sum", "on the CPU",
                    lambda: (x := ones(2, dtype=torch.int32) * 4097) @ (x + 2),
                    lambda: (x := ones(2, dtype=torch.int32).cpu() * 4097) @ (x + 2)),
    "index": ("tpu", "index", "Mend the index",
              lambda: ones(2)[torch.tensor([5], device="ponte")],
              lambda: ones(2)[torch.tensor([1], device="ponte")]),
    "nan": ("trainium", "nan", "Test with isnan",
            lambda: nan().clamp(min=0),
            lambda: torch.where((x := nan()).isnan(), x, x.masked_fill(x.isnan(), 0).clamp(min=0))),
    "complex128": ("tpu", "unsupported", "complex64",
                   lambda: ones(2, dtype=torch.complex128), lambda: ones(2, dtype=torch.complex64)),
    "no kernel": ("tpu", "unsupported", "with .cpu()",
                  lambda: ones(2).sinc(), lambda: ones(2).cpu().sinc().to("ponte")),
    "sort": ("trainium", "fallback", "max or argmax",
             lambda: ones(9).topk(1), lambda: ones(9).max(0)),
    "Ponte's float64": ("trainium", "fallback", "Use float32",
                        lambda: ones(2, dtype=torch.float64).exp(), lambda: ones(2).exp()),
    "read": ("tpu", "host-read", "running total",
             lambda: total_of(float), lambda: total_of(lambda x: x)),
    "shape read": ("tpu", "host-read", "torch.where",
                   lambda: rows(torch.masked_select), lambda: rows(lambda x, m: x.where(m, 0))),
    "size from data": ("tpu", "recompile", "torch.where",
                       lambda: rows(torch.masked_select), lambda: rows(lambda x, m: x.where(m, 0))),
    "copy": ("trainium", "copy", "contiguous once",
             lambda: transposed(lambda x: x), lambda: transposed(torch.Tensor.contiguous)),
}
# fmt: on


@pytest.mark.parametrize("name", ADVICE)
def test_a_line_is_mended(name):
    chip, kind, advice, before, after = ADVICE[name]
    assert any(advice in x["fix"] for x in of_kind(kind, before, chip=chip))
    assert not of_kind(kind, after, chip=chip)


def windows(x):
    return [x[..., i : i + 7 : 2, j : j + 7 : 2] for i in range(3) for j in range(3)]


def counts(x):
    labels = (x.detach().flatten() * 3).long()
    return labels, torch.zeros(4, dtype=torch.long, device="ponte")


# For each piece of advice in words: the operator, and what the advice makes of it.
# fmt: off
REWRITTEN = {
    "bincount": (lambda x: counts(x)[0].bincount(minlength=4),
                 lambda x: counts(x)[1].scatter_add(0, i := counts(x)[0], torch.ones_like(i))),
    "binary_cross_entropy": (lambda x: F.binary_cross_entropy(x.sigmoid(), x.detach()),
                             lambda x: F.binary_cross_entropy_with_logits(x, x.detach())),
    "huber_loss": (lambda x: F.huber_loss(2 * x, torch.zeros_like(x)),
                   lambda x: torch.where(x < 0.5, 2 * x * x, 2 * x - 0.5).mean()),
    "kthvalue": (lambda x: x.kthvalue(3).values,
                 lambda x: x.topk(3, largest=False).values[..., -1]),
    "leaky_relu": (lambda x: F.leaky_relu(x - 0.5, 0.2),
                   lambda x: torch.where((y := x - 0.5) > 0, y, 0.2 * y)),
    "max_pool2d_with_indices": (
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: torch.stack(windows(F.pad(x, (1,) * 4, value=-torch.inf))).amax(0)),
    "randperm": (lambda x: torch.randperm(5, device="ponte").sum(),
                 lambda x: torch.randperm(5).to("ponte").sum()),
}
# fmt: on


@pytest.mark.parametrize("name", REWRITTEN)
def test_an_operator_is_rewritten_with_its_gradient(name):
    x, results = torch.rand(1, 2, 8, 8, device="ponte", requires_grad=True), []

    def vendors_findings(function):
        def run():
            y = function(x)
            gradient = torch.autograd.grad(y.sum(), x) if y.requires_grad else ()
            results.append([z.cpu() for z in (y.detach(), *gradient)])

        found = of_kind("fallback", run, chip="trainium")
        return [y["fix"] for y in found if "TorchNeuron 2.33" in y["applies_to"]]

    before, after = map(vendors_findings, REWRITTEN[name])
    assert (len(before), after) == (1, [])
    assert before[0].startswith(substitutes.substitute_for(name, None))
    torch.testing.assert_close(*results)


def test_a_missing_operator_is_one_finding_at_its_forward_lines():
    def run():
        x = ones(3, requires_grad=True)
        y = F.huber_loss(x, x * 2) + F.leaky_relu(x).sum()
        y = y + F.huber_loss(x, x * 3)
        y = y + F.huber_loss(x, x * 4)  # ponte: ignore[fallback]
        y.backward()

    first = run.__code__.co_firstlineno
    lines = [
        (x["is_suppressed"], [y["line"] - first for y in (x, *x["also_at"])])
        for x in of_kind("fallback", run, chip="trainium")
    ]
    assert sorted(lines) == [(False, [2]), (False, [2, 3]), (True, [4])]


def test_the_vendors_backend_and_pontes_target_fall_back_apart():
    def program():
        ones(9).topk(2)
        ones(9).cumprod(0)
        ones(9).sort()
        torch.linalg.cholesky(torch.eye(40, device="ponte"))

    def whose(chip):
        found = checked(program, chip=chip)["findings"]
        return {x["code"][-6:]: [y[:5] for y in x["applies_to"]] for x in found}

    ponte, vendor, both = ["Ponte"], ["Torch"], ["Torch", "Ponte"]
    assert whose("trainium") == {"opk(2)": ponte, "rod(0)": vendor, "sort()": both, 'nte"))': both}
    assert whose("tpu") == {'nte"))': vendor}
    assert whose("h100") == {}


def test_a_mask_inside_a_library_gets_no_advice_that_its_user_cannot_follow():
    library = {"__name__": "installed.losses"}
    file = f"{sysconfig.get_path('purelib')}/installed/losses.py"
    exec(compile("def kept(x, mask): return x[mask]", file, "exec"), library)
    found = {x["kind"]: x for x in checked(rows, library["kept"])["findings"]}
    assert {x["fix"] for x in found.values()} == {NO_KNOWN_FIX}
    assert found.keys() == {"host-read", "recompile"}
    assert found["host-read"]["message"].startswith("installed.kept reads")


def ragged(rows):
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


def train_on_batches(collate):
    model = nn.Sequential(nn.Embedding(50, 32), nn.Linear(32, 128)).to("ponte")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    data = [torch.ones(length, dtype=torch.long) for length in (9, 21, 13, 30, 17, 26, 11)]
    batches = (x.to("ponte") for x in DataLoader(data, collate_fn=collate))
    ahead = next(batches)
    for following in batches:  # as accelerate does, which uploads a batch before its turn
        F.cross_entropy(model(ahead).flatten(0, 1), ahead.flatten()).backward()
        optimizer.step()
        ahead = following


def test_a_changing_length_is_one_finding_at_the_collate_function():
    [found] = of_kind("recompile", train_on_batches, ragged)
    assert (found["code"], found["applies_to"]) == ("def ragged(rows):", ["TorchTPU 0.3"])
    padding = found["fix"].partition(": ")[2].partition(". ")[0]

    def padded(rows):
        return eval(padding, {"torch_ponte": torch_ponte, "x": ragged(rows)})

    assert not of_kind("recompile", train_on_batches, padded)


def test_a_librarys_collator_is_told_of_its_own_option(tmp_path):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"pad": 0, "word": 1}, "pad"))
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad")
    config = hf.GPT2Config(n_layer=1, n_head=2, n_embd=32, vocab_size=99)
    rows = [{"input_ids": [1] * length} for length in (9, 21, 13, 30, 17, 26, 11)]

    def train(options):
        collator = hf.DataCollatorForLanguageModeling(tokenizer, mlm=False, **options)
        arguments = hf.TrainingArguments(tmp_path, per_device_train_batch_size=1, disable_tqdm=True)
        hf.Trainer(hf.GPT2LMHeadModel(config), arguments, collator, rows).train()

    [found] = of_kind("recompile", train, {})
    name, _, value = found["fix"].split()[1].partition("=")
    assert not of_kind("recompile", train, {name: int(value)})


def test_generate_is_told_of_its_growing_cache():
    config = hf.GPT2Config(n_layer=1, n_head=2, n_embd=32, vocab_size=99, eos_token_id=None)
    model = hf.GPT2LMHeadModel(config).eval().to("ponte")

    def generate(device, options):
        for length in (5, 9):
            model.generate(torch.ones(1, length, dtype=torch.long, device=device), **options)

    [found] = of_kind("recompile", generate, "ponte", {"max_new_tokens": 8})
    assert "KV cache" in found["message"]
    assert 'cache_implementation="static"' in found["fix"]
    assert "prompt on the CPU" in found["fix"]
    fixed = {"max_length": 16, "cache_implementation": "static", "disable_compile": True}
    assert not of_kind("recompile", generate, "cpu", fixed)


def test_a_cache_of_ones_own_is_found_at_its_line():
    def decode(grows):
        model = nn.Linear(8, 8).to("ponte")
        cache = ones(1, 2 if grows else 12, 8)
        for position in range(2, 12):
            key = model(ones(1, 1, 8))
            if grows:
                cache = torch.cat([cache, key], 1)
            else:
                cache.index_copy_(1, torch.tensor([position], device="ponte"), key.detach())
            (key @ cache.mT).softmax(-1)

    [found] = of_kind("recompile", decode, True)
    assert found["code"] == "cache = torch.cat([cache, key], 1)"
    assert "KV cache" in found["message"]
    assert "index_copy_" in found["fix"]
    assert not of_kind("recompile", decode, False)


def test_growing_tokens_are_found_where_they_grow_and_reading_the_result_is_no_finding():
    def sample():
        model = nn.Embedding(20, 8).to("ponte")
        for _ in range(2):
            tokens = ones(1, 3, dtype=torch.long)
            for _ in range(12):
                best = model(torch.arange(tokens.size(1), device="ponte"))[-1].argmax()
                tokens = torch.cat((tokens, best.view(1, 1)), 1)
            tokens.tolist()

    [found] = checked(sample, chip="tpu")["findings"]
    assert found["code"].startswith("tokens = torch.cat")


def test_pytorchs_own_read_of_a_causal_mask():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).to("ponte")
    mask = nn.Transformer.generate_square_subsequent_mask(4, "ponte")

    def run(options):
        for _ in range(3):
            encoder(ones(1, 4, 8), mask, **options)

    [found] = of_kind("host-read", run, {})
    assert "Pass is_causal" in found["fix"]
    assert not of_kind("host-read", run, {"is_causal": True})


class Cancelling(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 8)

    def forward(self, x):
        return self.head(x + 1000) - self.head(torch.full_like(x, 1000))


def test_raising_the_precision():
    def run(first):
        with torch.ponte.precision("medium"):  # which puts the setting back
            exec(first, {"torch": torch})
            Cancelling().to("ponte")(torch.randn(8, 64, device="ponte"))

    [found] = of_kind("drift", run, "")
    assert not of_kind("drift", run, found["fix"].split()[1])


@pytest.mark.slow
def test_the_trainers_option(tmp_path):
    def train(options):
        model = hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=9))
        arguments = hf.TrainingArguments(tmp_path, 2, report_to=[], **options)
        data = [{"input_ids": [1, 2], "labels": [1, 2]}] * 99
        hf.Trainer(model, arguments, train_dataset=data).train()

    def advice(options):
        return " ".join(x["fix"] for x in of_kind("host-read", train, options))

    assert "logging_nan_inf_filter=False" in advice({})
    assert "logging_nan" not in advice({"logging_nan_inf_filter": False})


# Its first step is exact, since small integers fit in bfloat16. The update then makes them not.
LEARNS_OTHERWISE = """
import torch
{first}
x, weight = torch.eye(8).cuda(), torch.full((8, 8), 256.0).cuda().requires_grad_()
optimizer = torch.optim.SGD([weight], 0.01)
for _ in range(6):
    (x @ weight - 255).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.mark.slow
def test_a_loss_that_strays_after_the_first_step(tmp_path):
    def run(first):
        (tmp_path / "script.py").write_text(LEARNS_OTHERWISE.format(first=first))
        return check(tmp_path, "--for=tpu", "--sarif=found.sarif", "script.py")

    status, [chip], _ = run("")
    [found], losses = chip["findings"], chip["losses"]
    assert (status, found["kind"], found["line"], losses["chip"]) == (1, "drift", 7, [64] * 5)
    assert losses["reference"] == pytest.approx([64 * 0.98 ** (2 * i) for i in range(5)], rel=1e-3)
    assert (losses["second_seed"], losses["limit"]) == (losses["reference"], 0.01)
    [result] = json.loads((tmp_path / "found.sarif").read_text())["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("drift", "error")
    place = {"artifactLocation": {"uri": "script.py"}, "region": {"startLine": 7}}
    assert result["locations"] == [{"physicalLocation": place}]
    status, [chip], _ = run(found["fix"].split()[1])
    assert (status, chip["findings"], chip["losses"]["gap"] < 1e-4) == (0, [], True)


@pytest.mark.slow
def test_a_second_seed_is_the_yardstick_whatever_the_script_seeds(tmp_path):
    (tmp_path / "script.py").write_text(
        "import random, torch\n"
        "torch.manual_seed(7)\n"
        "model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout()).cuda()\n"
        "for _ in range(9):\n"
        "    model(torch.randn(4, 8).cuda() + random.random()).square().mean().backward()\n"
    )
    status, [tpu, trainium], _ = check(tmp_path, "script.py")
    assert (status, trainium["losses"]["gap"], trainium["losses"]["second_seed"]) == (0, 0, None)
    assert 1e-4 < tpu["losses"]["gap"] < 0.01 < tpu["losses"]["seed_gap"] == tpu["losses"]["limit"]
