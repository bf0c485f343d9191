"""What the support page says of features, and the tests that each claim rests on."""

_DEVICE = "tests/device"

# A feature is validated on a target where all its tests passed, and experimental elsewhere.
FEATURES = {
    "`torch.accelerator`, several devices and copies between them": [f"{_DEVICE}/test_devices.py"],
    "Streams, and events with timing": [f"{_DEVICE}/test_streams.py"],
    "Memory statistics and `empty_cache`": [f"{_DEVICE}/test_memory.py"],
    "Generators and RNG state": [f"{_DEVICE}/test_generators.py"],
    "Pinned memory, `non_blocking` and DataLoader workers": [
        f"{_DEVICE}/test_data_loading.py",
        f"{_DEVICE}/test_memory.py::test_only_pinned_memory_says_that_it_is",
        f"{_DEVICE}/test_memory.py::test_non_blocking_copies_keep_the_programs_order",
    ],
    "`torch.save`, `torch.load`, safetensors, pickle, deepcopy and printing": [
        f"{_DEVICE}/test_serialization.py"
    ],
    "`inference_mode`, double backward, `torch.func` and activation checkpointing": [
        f"{_DEVICE}/test_autograd.py"
    ],
    "`torch.profiler`, with a timeline of kernels": [f"{_DEVICE}/test_profiler.py"],
    "Sparse gradients; other sparse work by the fallback": [f"{_DEVICE}/test_sparse.py"],
    "Jagged nested tensors": [f"{_DEVICE}/test_jagged.py"],
    "DLPack and `DataParallel`": [f"{_DEVICE}/test_{x}.py" for x in ("dlpack", "data_parallel")],
    "Autocast and GradScaler": ["tests/bridge/test_autocast.py"],
    "complex64 and complex128": ["tests/ops/test_complex.py"],
    "float8 storage, casts and `_scaled_mm`": ["tests/ops/test_float8.py"],
    "Graph capture (`torch.accelerator.Graph`)": [f"{_DEVICE}/test_graph_capture.py"],
    "`flex_attention`, in blocks": ["tests/ops/test_flex_attention.py"],
    "`torch.compile`": [
        f"tests/compile/test_{name}.py" for name in ("graphs", "replay", "surface", "transformers")
    ],
    "`torch.distributed` collectives between processes, through the CPU's memory": [
        f"tests/distributed/test_{name}.py" for name in ("collectives", "ranks")
    ],
    "DDP, FSDP2, DTensor, pipeline stages, distributed checkpoints and torchrun": [
        f"tests/distributed/test_{name}.py" for name in ("parallelism", "torchrun")
    ],
    "Custom kernels: C on host, StableHLO and interpreted Pallas on PJRT": [
        f"tests/kernels/test_{name}.py" for name in ("operator", "c_bodies", "stablehlo_bodies")
    ],
    "`ponte run` for CUDA scripts": ["tests/run/test_run_command.py::test_a_cuda_script"],
    "`ponte run` for TorchTPU and TorchNeuron scripts": [
        "tests/run/test_run_command.py::test_a_vendors_script"
    ],
    "transformers' `Trainer` and `pipeline`, accelerate, PEFT and Lightning": [
        "tests/integrations/test_libraries.py"
    ],
}

# No test can stand for these.
UNTESTED = {
    "TPU, Trainium and GPU targets (only an NVIDIA H100 has been run)": "experimental",
    "Collectives on real chips' links (run only among XLA's CPU devices)": "experimental",
    "Pallas kernels on a chip, and NKI kernels (never run)": "experimental",
}

MODELS = {
    "pretrained": "tests/models/test_pretrained.py",
    "architectures": "tests/models/test_architectures.py",
}
