"""Compiling through AOTAutograd, and the form of graph that it calls and keeps in its cache."""

import hashlib
import io
import pickle
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd.schemas import SerializableAOTDispatchCompiler
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import config as inductor_config
from torch._inductor.output_code import OutputCode
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import GraphModule

from .. import _bridge
from .._name import DEVICE_TYPE
from ._judge import is_custom_operator
from ._program import Program
from ._steps import Listing
from ._translate import translate

# Part of the cache's key. Change it with `Listing`, or with what `translate` makes of a graph.
_FORMAT_VERSION = 4


def _find_operator(*path: str) -> Any:
    found = torch.ops
    for name in path:
        found = getattr(found, name)
    return found


def _upload(constant: torch.Tensor, device: torch.device) -> torch.Tensor:
    return constant.to(device)


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, OpOverload):
            return _find_operator, (obj.namespace, obj._opname, obj._overloadname)
        if isinstance(obj, HigherOrderOperator):
            return _find_operator, (obj.namespace, obj.__name__)
        # A pickled storage comes back as bytes, and a graph that reads those is another graph.
        if type(obj) is torch.Tensor and obj.device.type == DEVICE_TYPE:
            return _upload, (obj.cpu(), obj.device)
        return NotImplemented


class CompiledGraph(OutputCode):
    """Takes a list of inputs, which it empties, and gives a list of outputs."""

    def __init__(self, graph: GraphModule, example_inputs: Sequence[Any]) -> None:
        super().__init__()
        self._load(translate(graph, is_functional=True))

    def _load(self, listing: Listing) -> None:
        self._boxed_call = True  # on the instance, where the wrappers around it copy it from
        self._listing = listing
        self._run = Program(listing).run

    def __call__(self, inputs: Sequence[Any]) -> Any:
        return self._run(inputs if type(inputs) is list else list(inputs))

    def __getstate__(self) -> bytes:
        file = io.BytesIO()
        _Pickler(file).dump(self._listing)
        return file.getvalue()

    def __setstate__(self, state: bytes) -> None:
        self._load(pickle.loads(state))

    def __copy__(self) -> "CompiledGraph":
        return self

    # The rest of the interface is for generated code, of which there is none.

    def prepare_for_serialization(self) -> None:
        pass

    def post_compile(self, example_inputs: Any, constants: Any, graph_kwargs: Any) -> None:
        pass

    def set_triton_bundle(self, triton_bundle: Any) -> None:
        pass


def _cache_tag(graph: GraphModule) -> str:
    """What a cached graph depends on that AOTAutograd's own key leaves out."""
    sources = "".join(node.stack_trace or "" for node in graph.graph.nodes)
    digest = hashlib.sha256(sources.encode(errors="replace")).hexdigest()
    autocast = torch.get_autocast_dtype(DEVICE_TYPE)  # PyTorch 2.11 keys only on whether it is on
    dist = torch.distributed
    is_linked = dist.is_available() and dist.group.WORLD and _bridge.is_linked(dist.group.WORLD)
    ours = f"ponte {version('torch-ponte')} {_FORMAT_VERSION} {digest} {autocast} {bool(is_linked)}"
    return f"{torch.compiler.config.cache_key_tag} {ours}"


def _is_cacheable(graph: GraphModule) -> bool:
    """The key has nothing of a custom operator's gradient, which is Python that users edit."""
    graphs = (module.graph for module in graph.modules() if isinstance(module, GraphModule))
    return not any(is_custom_operator(node) for x in graphs for node in x.nodes)


def compile_with_autograd(graph: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    trace = aot_autograd(
        fw_compiler=SerializableAOTDispatchCompiler(CompiledGraph, CompiledGraph),
        bw_compiler=SerializableAOTDispatchCompiler(CompiledGraph, CompiledGraph),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    with (
        aot_config.patch(
            enable_autograd_cache=aot_config.enable_autograd_cache and _is_cacheable(graph),
            bundled_autograd_cache=True,
            force_non_lazy_backward_lowering=True,  # or the cache would be written without it
            view_replay_for_aliased_outputs=False,  # it fails on written inputs that overlap
        ),
        inductor_config.patch(fallback_random=True),  # so that no unused draw is dropped
        torch.compiler.config.patch(cache_key_tag=_cache_tag(graph)),  # type: ignore[attr-defined]
    ):
        return trace(graph, example_inputs)
