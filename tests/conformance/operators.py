"""The cases of an OpInfo entry."""

import functools
import math

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_utils import noncontiguous_like, set_rng_seed
from torch.utils._pytree import tree_map_only

from .cases import Case, choose, gradients, tensors_in
from .exceptions import CPU_ARGUMENTS, FAULTY_OUT, find

# The judge does the seeding, and has to see whether a sample draws random numbers.
database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


class Operator:
    kind = "operators"

    def __init__(self, info):
        self.info = info
        self.name = info.full_name
        # PyTorch's entry for this one calls `randn_like`.
        self.op = torch.rand_like if self.name == "rand_like" else info.op

    def supports(self, dtype):
        return dtype in self.info.supported_dtypes("cpu")

    def cases(self, check, dtype, limit):
        if check == "errors":
            return self._errors()[:limit]
        if not self._has(check, dtype):
            return []
        samples = choose(_samples(self, dtype, check == "gradient"), limit, self.name + check)
        make = getattr(self, f"_{check}")
        return [case for i, sample in enumerate(samples) for case in make(sample, i)]

    def _has(self, check, dtype):
        if check == "gradient":
            return self.info.supports_autograd and (
                dtype in self.info.supported_backward_dtypes("cpu")
                and (dtype.is_floating_point or dtype.is_complex)
            )
        return {"inplace": self.info.inplace_variant, "out": self.info.supports_out}.get(check, 1)

    def _case(self, function, sample, *, more=None, **options):
        args, kwargs = (sample.input, *sample.args), {**sample.kwargs, **(more or {})}
        if not tensors_in((args, sample.kwargs)) and self.name != "broadcast_shapes":
            kwargs.setdefault("device", "cpu")
        stays = tuple(tensors_in([args[i : i + 1] for i in CPU_ARGUMENTS.get(self.name, ())]))
        return Case(function, args, kwargs, stays_on_cpu=stays, **options)

    def _forward(self, sample, index):
        yield self._case(self.op, sample)

    def _noncontiguous(self, sample, index):
        tensors = tensors_in((sample.input, sample.args, sample.kwargs))
        if tensors and all(x.layout == torch.strided for x in tensors):
            yield self._case(self.op, sample.noncontiguous())

    def _inplace(self, sample, index):
        yield self._case(self.info.inplace_variant, sample)

    def _out(self, sample, index):
        """Samples take turns with three kinds of `out`, and the first has all of them."""
        plain = self._case(self.op, sample)
        args, kwargs = plain.arguments_on("cpu")
        try:
            result = self.op(*args, **kwargs)
        except Exception:
            return  # the forward check has this sample
        results = tensors_in(result)
        if not results or any(y.layout != torch.strided for y in results):
            return
        kinds = [_stale, lambda y: noncontiguous_like(_stale(y)), lambda y: y.new_empty(0)]
        for kind in [kinds[index % 3]] if index else kinds:
            out = tree_map_only(
                torch.Tensor, kind, result if result is results[0] else tuple(result)
            )
            on_cpu = self._copy_to_out if find(FAULTY_OUT, self.name) else None
            yield self._case(self.op, sample, more={"out": out}, on_cpu=on_cpu)

    def _copy_to_out(self, *args, out, **kwargs):
        result = self.op(*args, **kwargs)
        return (out if out.numel() else out.resize_(result.shape)).copy_(result)

    def _gradient(self, sample, index):
        def differentiate(*args, **kwargs):
            results = sample.output_process_fn_grad(self.op(*args, **kwargs))
            return gradients(results, (args, kwargs))

        yield self._case(differentiate, sample, is_gradient=True)

    def _errors(self):
        if not self.info.error_inputs_func:
            return []
        set_rng_seed(0)
        errors = self.info.error_inputs_func(self.info, "cpu")
        return [self._case(self.op, error.sample_input, is_error=True) for error in errors]


def _stale(y):
    """A tensor like `y`, with contents that would show if they were kept or added to."""
    return torch.full(y.shape, math.nan if y.is_floating_point() else 7, dtype=y.dtype)


@functools.lru_cache(maxsize=1)
def _samples(entry, dtype, requires_grad):
    set_rng_seed(0)
    return list(entry.info.sample_inputs_func(entry.info, "cpu", dtype, requires_grad))


ENTRIES = [Operator(info) for info in database.op_db]
