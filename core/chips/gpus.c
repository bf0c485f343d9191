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

// A GpuTargetConfigProto, with the figures of an H100 SXM.
static const char h100[] =
    "platform_name: 'CUDA' runtime_version { major: 13 } "
    "device_description_str: 'NVIDIA H100 80GB HBM3' "
    "gpu_device_info { "
    "cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES } "
    "core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98 "
    "device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800 "
    "threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048 "
    "thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64 "
    "block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535 "
    "registers_per_block_limit: 65536 registers_per_core_limit: 65536 "
    "shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 "
    "shared_memory_per_core: 233472 }";

static const pn_chip_rule no_rules[] = {{0}};
static const pn_chip_model models[] = {
    {"H100 SXM", 80, 989, 3350, 900 / 2.0, "NVIDIA's H100 datasheet"},
    {0},
};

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
    .absent_chip = {"", {{"topology", "1x1x4"}, {"target_config", h100}}, .compute_capability = 9},
    .dialect = {.approximates_f32 = true,
                .has_tensor_cores = true,
                .top_k_skips_nan = true,
                .has_int8_dot = true,
                .has_float8_dot = true,
                .has_linear_algebra = true},
    .emulated = {"h100", "PyTorch on CUDA", PN_HIGHEST, no_rules, models,
                 "TF32, in which PyTorch on CUDA computes float32 convolutions by default."},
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
