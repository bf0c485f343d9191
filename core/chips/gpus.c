// NVIDIA's and AMD's GPUs, through the plugins that JAX uses.
#include "chips/chip.h"

// Those that JAX loads, in its order: jax_plugins/cuda/__init__.py.
static const char *const cuda_libraries[] = {
    "nvidia/*/lib/libcudart.so.*",   "nvidia/*/lib/libnvrtc.so.*",
    "nvidia/*/lib/libcublas.so.*",   "nvidia/*/lib/libcublasLt.so.*",
    "nvidia/*/lib/libnccl.so.*",     "nvidia/*/lib/libcupti.so.*",
    "nvidia/*/lib/libcusparse.so.*", "nvidia/*/lib/libcusolver.so.*",
    "nvidia/*/lib/libcufft.so.*",    "nvidia/*/lib/libnvshmem_host.so.*",
    "nvidia/*/lib/libcudnn.so.*",    NULL,
};

// pjrt_c_api_gpu_internal.cc. By default the processes share out each compile's tuning, and so wait
// for each other in compiles that only one of them makes.
#define GPU_RANKS {.by_options = true, .unwanted_flag = "xla_gpu_shard_autotuning"}

const pn_vendor pn_cuda = {
    .name = "cuda",
    .install = "'jax-cuda13-plugin[with-cuda]'",
    .library = "jax_plugins/xla_cuda*/xla_cuda_plugin.so",
    .dependencies = cuda_libraries,
    // JAX's hardware_utils.py. A container may have only the second file, and WSL has the third.
    .hardware = {.device_files = {"/dev/nvidia[0-9]*", "/dev/nvidiactl", "/dev/dxg"},
                 .chip_files = "/dev/nvidia[0-9]*",
                 .visible_variable = "CUDA_VISIBLE_DEVICES"},
    .preallocates = true,
    .deterministic_flag = "xla_gpu_deterministic_ops",
    .unwanted_flag = "xla_gpu_enable_triton_gemm", // it tunes each product's shape for seconds
    .cudnn_attention_capability = 8,
    .ranks = GPU_RANKS,
    .dialect = {.approximates_f32 = true,
                .has_tensor_cores = true,
                .top_k_skips_nan = true,
                .has_int8_dot = true,
                .has_float8_dot = true,
                .has_linear_algebra = true},
};

const pn_vendor pn_rocm = {
    .name = "rocm",
    .install = "jax-rocm7-pjrt",
    .library = "jax_plugins/xla_rocm*/xla_rocm_plugin.so",
    .hardware.device_files = {"/dev/kfd"},
    .preallocates = true,
    .deterministic_flag = "xla_gpu_deterministic_ops",
    .ranks = GPU_RANKS,
    .dialect.top_k_skips_nan = true,
};
