// Google's TPU. Its compiler is closed, so the rules come from what its users have met. TorchTPU's
// files are in github.com/google-pytorch/torch_tpu.
#include <stdlib.h>
#include <string.h>

#include "vendor.h"

static const char *judge_operation(const operation *op) {
    span element = element_of(tensor_at(op, 0));
    // TorchTPU's csrc/ops/contraction_utils.cc
    if (is(op, " dot dot_general ") && is_among(element, " i64 ui64 "))
        return "X64 rewriting is not implemented for a dot of 64-bit integers";
    // jax-ml/jax pull request 21108
    if (is(op, " bitcast_convert ") && is_among(element, " f64 "))
        return "X64 rewriting is not implemented for a bitcast from f64";
    return NULL;
}

// jax-ml/jax issues 10158 and 19769
static const char *judge_type(span tensor) {
    return contains(tensor, "complex<f64") ? "element type C128 is not supported" : NULL;
}

static long volume_of(const char *variable) {
    long volume = 1;
    char *text = getenv(variable);
    for (int i = count_in(variable); text && i > 0; i--)
        volume *= strtol(text + (*text == ','), &text, 10);
    return count_in(variable) == 3 ? volume : 0;
}

// TorchTPU's csrc/common/environment.cc
static const char *judge_start(const PJRT_Client_Create_Args *args, seat *own) {
    *own = (seat){number_in("CLOUD_TPU_TASK_ID"), volume_of("TPU_PROCESS_BOUNDS"),
                  number_in("TPU_VISIBLE_CHIPS")};
    if (number_in("ALLOW_MULTIPLE_LIBTPU_LOAD") != 1) return "another process has loaded libtpu";
    if (number_in("TPU_VISIBLE_DEVICES") != own->chip) return "two lists of chips disagree";
    if (!own->size || volume_of("TPU_HOST_BOUNDS") != own->size ||
        volume_of("TPU_CHIPS_PER_PROCESS_BOUNDS") != 1 ||
        volume_of("TPU_CHIPS_PER_HOST_BOUNDS") != 1)
        return "the bounds are not those of one chip in each process";
    if (own->size == 1) return NULL;
    if (count_in("TPU_PROCESS_ADDRESSES") != own->size) return "an address is missing";
    const char *address = getenv("TPU_PROCESS_ADDRESSES"), *flags = getenv("LIBTPU_INIT_ARGS");
    for (long rank = 0; address && rank <= own->rank; rank++)
        address = strchr(address + 1, ':');
    if (!address || strtol(address + 1, NULL, 10) != number_in("TPU_PROCESS_PORT"))
        return "the process does not listen at its own address";
    bool may_hang = !flags || !strstr(flags, "--xla_tpu_use_enhanced_launch_barrier=false");
    return may_hang ? "ranks whose programs differ would hang" : NULL;
}

const strict_vendor vendor = {
    .device_kind = "TPU v5 lite",
    .minor_version = 120,
    // TorchTPU's csrc/common/compilation.cc always gives one, and sets these flags.
    .wants_device_assignment = true,
    .compile_flags = " xla_allow_excess_precision xla_tpu_autofdo xla_tpu_vmem_scavenging_mode ",
    // JAX gives these, in jax/_src/cloud_tpu_init.py.
    .client_options = " ml_framework_name ml_framework_version ",
    .judge_operation = judge_operation,
    .judge_type = judge_type,
    .judge_start = judge_start,
};
