"""The probes agree with the emulation, and tell when a device does otherwise."""

import pytest
import torch
from selftesting import Run, disguised_as, xla_cpu_only
from support import host_only
from torch_ponte import _bridge
from torch_ponte._selftest.checks import rules
from torch_ponte._selftest.checks.probes import BACKEND_RULES, PROBES

CHIPS = {chip["name"]: chip for chip in _bridge.chips() if chip["rules"]}
PROBED = [(chip, rule) for chip in PROBES for rule in PROBES[chip]]
each_probed_rule = pytest.mark.parametrize(("chip", "rule"), PROBED)


def product_at(precision):
    def product(x, y):
        with torch.ponte.precision(precision):
            return x @ y

    return product


def after_two_sums(x, y):
    two = x.double() + y.double()
    return two + y.double() * y.double() - two


def in_a_compiled_graph(x, y):
    graph = torch.compile(lambda x, y: x.long() * x.long() // y.long(), backend="ponte")
    return graph(x[:1, :1], y[:1, :1])


# The emulation rewrites operators and not StableHLO, so here is each probe in operators.
IN_OPERATORS = {
    "a sum": torch.add,
    "a complex128 square": lambda x, y: torch.complex(x.double(), y.double()).square().real,
    "a product at DEFAULT": product_at("medium"),
    "a product at HIGH": product_at("high"),
    "a product at HIGHEST": product_at("highest"),
    "1e-30 * 1e-10": torch.mul,
    "1e-40 * 1e30": torch.mul,
    "1 + 2**-40 - 1": lambda x, y: x.double() + y.double() - x.double(),
    "1 + 2**-25 + 2**-50 - (1 + 2**-25)": after_two_sums,
    "2**100 * 2**100 / 2**100": lambda x, y: x.double() * x.double() / y.double(),
    "2**20 * 2**20 // 2**20": in_a_compiled_graph,
    "2**24 + 1 in a product": torch.mm,
    "2**24 + 1 in a scatter": lambda x, y: x.scatter_add(0, torch.zeros_like(y).long(), y),
    "max(NaN, 1)": torch.maximum,
    "min(NaN, 1)": torch.minimum,
    "clamp(NaN, 1, 1)": lambda x, y: x.clamp(y, y),
}


def in_operators(probe, device="ponte"):
    try:
        result = IN_OPERATORS[probe.question](*(x.to(device) for x in probe.operands()))
    except NotImplementedError as error:
        raise rules.Refusal(error) from None
    return float(result.cpu()[0, 0])


def judged(chip, name, ask):
    (rule,) = (rule for rule in CHIPS[chip]["rules"] if rule["name"] == name)
    return rules.judge(CHIPS[chip], rule, ask)


def test_every_rule_has_probes_or_a_reason_for_having_none():
    for name, chip in CHIPS.items():
        assert {rule["name"] for rule in chip["rules"]} - set(BACKEND_RULES) == set(PROBES[name])


@host_only
@each_probed_rule
def test_the_emulation_confirms_a_rule_and_the_exact_host_contradicts_it(chip, rule):
    with torch.ponte.emulate(chip):
        assert judged(chip, rule, in_operators)["status"] == "confirmed"
    assert judged(chip, rule, in_operators)["status"] == "contradicted"


@xla_cpu_only
@pytest.mark.parametrize(("chip", "rule"), [x for x in PROBED if x[1] != "subnormals"])
def test_a_probes_stablehlo_computes_what_its_operators_do(chip, rule):
    for probe in PROBES[chip][rule]:
        exact = in_operators(probe)
        assert rules.ask_the_chip(probe) == pytest.approx(exact, rel=1e-5, abs=0, nan_ok=True)


@xla_cpu_only
def test_only_a_rule_that_predicts_a_refusal_is_confirmed_by_one():
    def refuse_wide_types(probe):
        return rules.ask_the_chip(probe._replace(body=probe.body.replace("convert", "unknown")))

    assert judged("tpu", "complex128", refuse_wide_types)["status"] == "confirmed"
    assert judged("trainium", "float64", refuse_wide_types)["status"] == "not probed"
    with pytest.raises(rules.Refusal, match="unknown"):
        judged(
            "tpu", "complex128", lambda probe: rules.ask_the_chip(probe._replace(body="unknown"))
        )


@host_only
def test_nothing_answers_in_place_of_a_chip():
    with pytest.raises(RuntimeError, match="did not take"):
        rules.ask_the_chip(PROBES["tpu"]["subnormals"][0])


@xla_cpu_only
def test_the_command_names_the_rules_that_a_chip_contradicts(tmp_path):
    """XLA's CPU flushes subnormals, as a TPU does, and has nothing else in common with one."""
    run = Run(tmp_path, 'keep("emulation")', PONTE_TARGET=disguised_as("libtpu.so", tmp_path))
    assert run.status == 0
    assert {name: x for name, x in run.statuses.items() if x != "not probed"} == {
        "complex128": "contradicted",
        "bfloat16-passes": "contradicted",
        "subnormals": "confirmed",
        "float64": "contradicted",
    }
    assert "gives 5.0 for a complex128 square, where the rule predicts a refusal" in run.summary
