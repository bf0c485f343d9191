"""Other ways to write the operators that a vendor's backend lacks, and libraries' options."""

from ..schema import Rule

# Each needs only operators that both vendors have. `x` and `y` are the tensors.
EXPRESSIONS = {
    "aminmax": "(x.amin(), x.amax())",
    "bernoulli": "(torch.rand_like(x) < x).to(x.dtype)",
    "count_nonzero": "(x != 0).sum()",
    "erfc": "1 - x.erf()",
    "exponential": "-torch.log1p(-torch.rand_like(x))",
    "hypot": "(x * x + y * y).sqrt()",
    "logaddexp": "torch.stack([x, y]).logsumexp(0)",
    "mish": "x * F.softplus(x).tanh()",
    "multinomial": "(x / -torch.rand_like(x).log()).argmax(-1, keepdim=True)",
    "nan_to_num": "torch.where(x.isnan(), 0, x)",
    "nansum": "torch.where(x.isnan(), 0, x).sum()",
    "sort": "x.topk(x.size(-1), largest=False)",
    "std_mean": "(x.std(), x.mean())",
    "trace": "x.diagonal().sum()",
    "var": "x.std().square()",
    "var_mean": "(x.std().square(), x.mean())",
    "xlogy": "torch.where(x == 0, 0, x * y.log())",
}
_WORDS = {
    "_amp_foreach_non_finite_check_and_unscale _amp_update_scale": (
        "Train in bfloat16, which needs no GradScaler."
    ),
    "_unique2 unique_consecutive unique_dim bincount": (
        "If the values have a known range, count them with scatter_add into a tensor of that size."
    ),
    "binary_cross_entropy": "Use F.binary_cross_entropy_with_logits, on the logits.",
    "huber_loss smooth_l1_loss": "Write its two branches with torch.where.",
    "kthvalue median": "Take the last of x.topk(k, largest=False).",
    "leaky_relu": "Write it as torch.where(x > 0, x, slope * x).",
    "max_pool2d_with_indices": (
        "Pad with -inf, stack one strided slice for each position in a window, and take amax."
    ),
    "randperm": "Shuffle on the CPU, as a DataLoader does, and move each batch.",
}
_OPTIONS = {
    "torch._detect_is_causal_mask": "Pass is_causal, or tgt_is_causal, along with the mask.",
    "transformers._inner_training_loop transformers._run_epoch": (
        "Pass logging_nan_inf_filter=False to TrainingArguments."
    ),
}


def forward_name(operator: str) -> str:
    """The same for its in-place form and its gradient."""
    return operator.removeprefix("aten::").removesuffix("_").removesuffix("_backward")


def substitute_for(operator: str, rule: Rule | None) -> str | None:
    if rule and rule["name"] == "complex128":
        return "Use complex64, or do this part on the CPU."
    name = forward_name(operator)
    if name in EXPRESSIONS:
        return f"Write it along the lines of {EXPRESSIONS[name]}."
    return next((words for names, words in _WORDS.items() if name in names.split()), None)


def option_against(function: str) -> str | None:
    """How to stop one of a library's functions from reading a tensor at every step."""
    return next((words for names, words in _OPTIONS.items() if function in names.split()), None)
