"""The cases of an OptimizerInfo entry: three steps of each configuration and implementation."""

import copy
import functools

import torch
from torch.testing._internal.common_optimizers import optim_db

from .cases import Case, choose, tensors_in


class Optimizer:
    kind = "optimizers"

    def __init__(self, info):
        self.info = info
        self.name = f"optim.{info.name}"

    def supports(self, dtype):
        return dtype.is_floating_point or (dtype.is_complex and self.info.supports_complex)

    def cases(self, check, dtype, limit):
        if check == "errors":
            return self._errors(dtype)[:limit]
        if check not in ("forward", "noncontiguous"):
            return []
        implementations = [{}]
        if "foreach" in self.info.supported_impls:
            implementations = [{"foreach": False}, {"foreach": True}]
        if "cpu" in self.info.supports_fused_on and check == "forward":  # it needs dense tensors
            implementations.append({"fused": True})
        settings = [
            {**given.kwargs, **implementation}
            for given in self.info.optim_inputs_func("cpu")
            for implementation in implementations
        ]
        settings = choose(settings, limit, self.name + check)
        return [self._case(chosen, dtype, check == "noncontiguous") for chosen in settings]

    def _case(self, settings, dtype, is_strided, **options):
        seeded = torch.Generator().manual_seed(0)
        tensors = [torch.randn(n, 6, generator=seeded, dtype=dtype) for n in (4, 3, 4, 3)]
        tensors = [x[:, ::2] if is_strided else x for x in tensors]
        # The settings are not arguments, since a learning rate in a tensor stays on the CPU.
        steps = functools.partial(self._steps, settings)
        return Case(steps, (tensors[:2], tensors[2:]), note=str(settings), **options)

    def _steps(self, settings, parameters, targets):
        optimizer = self.info.optim_cls(parameters, **copy.deepcopy(settings))

        def closure():
            for parameter, target in zip(parameters, targets, strict=True):
                gradient = parameter - target
                is_sparse = self.info.only_supports_sparse_grads
                parameter.grad = gradient.to_sparse() if is_sparse else gradient
            return (
                sum(parameter.grad.to_dense().abs().square().sum() for parameter in parameters) / 2
            )

        for _ in range(3):
            optimizer.step(closure)
        if self.info.step_requires_closure:
            return []  # a line search's history has no fixed length
        # Counts of steps are kept on the CPU.
        return [x.to(targets[0].device) for x in tensors_in(list(optimizer.state.values()))]

    def _errors(self, dtype):
        errors = self.info.optim_error_inputs_func(device="cpu", dtype=dtype)
        given = [error.optimizer_error_input for error in errors]
        return [self._case(x.kwargs, dtype, False, is_error=True) for x in given if x.kwargs]


ENTRIES = [Optimizer(info) for info in optim_db]
