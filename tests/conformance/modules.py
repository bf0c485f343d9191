"""The cases of a ModuleInfo entry. A module is built on the CPU, and a copy of it is moved."""

import functools

import torch
from torch.testing._internal.common_modules import ModuleErrorEnum, module_db
from torch.testing._internal.common_utils import noncontiguous_like, set_rng_seed
from torch.utils._pytree import tree_map_only

from .cases import Case, choose, gradients
from .exceptions import FAULTY_WITH_GAPS, find


class Module:
    kind = "modules"

    def __init__(self, info):
        self.info = info
        self.name = info.name

    def supports(self, dtype):
        return dtype in self.info.dtypes or dtype == torch.bfloat16

    def cases(self, check, dtype, limit):
        if check == "errors":
            return self._errors(dtype)[:limit]
        if check not in ("forward", "noncontiguous", "gradient"):
            return []
        samples = choose(_samples(self, dtype, check == "gradient"), limit, self.name + check)
        return [self._case(check, dtype, *sample) for sample in samples]

    def _case(self, check, dtype, sample, training):
        set_rng_seed(0)
        made, given = sample.constructor_input, sample.forward_input
        module = self.info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
        args, kwargs = given.args, given.kwargs
        if self.info.is_lazy:  # or each device would draw weights of its own
            module(*args, **kwargs)
        is_faulty = check == "noncontiguous" and find(FAULTY_WITH_GAPS, self.name)
        if check == "noncontiguous":
            args, kwargs = tree_map_only(torch.Tensor, noncontiguous_like, (args, kwargs))
        return Case(
            _differentiate if check == "gradient" else _forward,
            (module, *args),
            kwargs,
            note="train" if training else "eval",
            is_gradient=check == "gradient",
            is_error=check == "errors",
            on_cpu=_forward_of_dense_copies if is_faulty else None,
        )

    def _errors(self, dtype):
        if not self.info.module_error_inputs_func:
            return []
        errors = self.info.module_error_inputs_func(self.info, "cpu", dtype, False, True)
        return [
            self._case("errors", dtype, error.module_error_input, True)
            for error in errors
            if error.error_on == ModuleErrorEnum.FORWARD_ERROR  # the others never meet a device
        ]


def _forward(module, *args, **kwargs):
    with torch.no_grad():  # which opens the transformer layers' fast paths
        return module(*args, **kwargs), list(module.buffers())


def _forward_of_dense_copies(module, *args, **kwargs):
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.contiguous, (args, kwargs))
    return _forward(module, *args, **kwargs)


def _differentiate(module, *args, **kwargs):
    return gradients(module(*args, **kwargs), (args, kwargs, list(module.parameters())))


@functools.lru_cache(maxsize=1)
def _samples(entry, dtype, requires_grad):
    set_rng_seed(0)
    info = entry.info
    return [
        (sample, training)
        for training in ([True, False] if info.train_and_eval_differ else [True])
        for sample in info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=requires_grad, training=training
        )
        if sample.forward_input is not None
    ]


ENTRIES = [Module(info) for info in module_db]
