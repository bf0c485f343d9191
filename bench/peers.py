"""The specialists' runtimes, each behind the interface of the model that it is given.

A model is exported at its first call, so that the first step counts the export, as it would a
compile. Each peer gets as many threads as PyTorch has.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

Session = Callable[[Any], Any]  # from an array to an array


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, keyword: str) -> None:
        super().__init__()
        self.model, self.keyword = model, keyword

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(**{self.keyword: x})[0]


class Exported:
    """A model of one input, through ONNX. Token ids may change their shape; images may not."""

    def __init__(self, model: Any, start: Callable[[str, bool], Session]) -> None:
        self.model, self.start = model, start
        self.session: Session | None = None

    def export(self, keyword: str, x: torch.Tensor) -> Session:
        self.output = next(iter(self.model(**{keyword: x})))
        is_bfloat16 = self.model.dtype == torch.bfloat16
        is_image = x.is_floating_point()
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder) / "model.onnx")
            torch.onnx.export(
                FirstOutput(self.model.float(), keyword).eval(), (x.float() if is_image else x,),
                path, input_names=["x"], dynamic_axes={} if is_image else {"x": [0, 1]},
                dynamo=False,
            )  # fmt: skip
            return self.start(path, is_bfloat16)

    def __call__(self, **inputs: torch.Tensor) -> Any:
        ((keyword, x),) = inputs.items()
        self.session = self.session or self.export(keyword, x)
        result = self.session((x.float() if x.is_floating_point() else x).numpy())
        return SimpleNamespace(**{self.output: torch.from_numpy(result)})


def start_onnxruntime(path: str, is_bfloat16: bool) -> Session:
    """It has no bfloat16 kernels for x86, so it computes such a model in float32."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {"x": x})[0]


def start_openvino(path: str, is_bfloat16: bool) -> Session:
    """It computes in bfloat16 only where the processor has instructions for that."""
    import openvino

    core = openvino.Core()
    can_narrow = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if is_bfloat16 and can_narrow else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    request = core.compile_model(path, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True)[0]


def onnxruntime(model: Any) -> Exported:
    return Exported(model, start_onnxruntime)


def openvino(model: Any) -> Exported:
    return Exported(model, start_openvino)


def llama_cpp(model: Any) -> Any:
    from llama_cpp_peer import LlamaCpp

    return LlamaCpp(model)
