// NVIDIA's GPUs. This one has no rules for a module, because it only records graphs for the real
// compiler, which needs no GPU. Its start follows XLA's xla/pjrt/c/pjrt_c_api_gpu_internal.cc.
#include <stdio.h>
#include <string.h>

#include "vendor.h"

// The address of one of these stands for an error with that code.
static const char codes[PJRT_Error_Code_UNAUTHENTICATED + 1];

static PJRT_Error *make_error(PJRT_Error_Code code, const char *message, size_t length) {
    return (PJRT_Error *)&codes[code];
}

static PJRT_CallbackError error_maker = make_error;

// NULL if there is none of that type.
static const PJRT_NamedValue *option_named(const PJRT_Client_Create_Args *args, const char *name,
                                           PJRT_NamedValue_Type type) {
    for (const PJRT_NamedValue *x = args->create_options;
         x < args->create_options + args->num_options; x++)
        if (x->type == type && x->name_size == strlen(name) && !memcmp(x->name, name, x->name_size))
            return x;
    return NULL;
}

static PJRT_KeyValueGetCallback_Args question(const PJRT_Client_Create_Args *args, const char *key,
                                              int milliseconds) {
    return (PJRT_KeyValueGetCallback_Args){PJRT_KeyValueGetCallback_Args_STRUCT_SIZE,
                                           .key = key,
                                           .key_size = strlen(key),
                                           .timeout_in_ms = milliseconds,
                                           .callback_error = &error_maker,
                                           .user_arg = args->kv_get_user_arg};
}

static PJRT_Error *try_get(const PJRT_Client_Create_Args *args, const char *key) {
    PJRT_KeyValueTryGetCallback_Args call = {
        PJRT_KeyValueTryGetCallback_Args_STRUCT_SIZE, .key = key, .key_size = strlen(key),
        .callback_error = &error_maker, .user_arg = args->kv_try_get_user_arg};
    PJRT_Error *error = args->kv_try_get_callback(&call);
    if (!error) call.value_deleter_callback(call.value);
    return error;
}

// As in xla/pjrt/distributed/topology_util.cc. The values have zero bytes, as a protobuf may.
static const char *exchange_topologies(const PJRT_Client_Create_Args *args, const seat *own) {
    if (!args->kv_get_callback || !args->kv_try_get_callback || !args->kv_put_callback)
        return "several nodes need a key-value store";
    char key[64];
    (void)snprintf(key, sizeof key, "local_topology/cuda/%ld", own->rank);
    PJRT_KeyValueGetCallback_Args early = question(args, key, 10);
    if (try_get(args, key) != make_error(PJRT_Error_Code_NOT_FOUND, "", 0) ||
        args->kv_get_callback(&early) != make_error(PJRT_Error_Code_DEADLINE_EXCEEDED, "", 0))
        return "a key that is not set gave the wrong answer";
    PJRT_KeyValuePutCallback_Args put = {PJRT_KeyValuePutCallback_Args_STRUCT_SIZE,
                                         .key = key,
                                         .key_size = strlen(key),
                                         .value = (const char *)own,
                                         .value_size = sizeof *own,
                                         .callback_error = &error_maker,
                                         .user_arg = args->kv_put_user_arg};
    if (args->kv_put_callback(&put) || try_get(args, key)) return "a key could not be set";
    for (long rank = 0; rank < own->size; rank++) {
        (void)snprintf(key, sizeof key, "local_topology/cuda/%ld", rank);
        PJRT_KeyValueGetCallback_Args get = question(args, key, 60 * 1000);
        seat other;
        if (args->kv_get_callback(&get) || get.value_size != sizeof other)
            return "a node is missing";
        memcpy(&other, get.value, sizeof other);
        get.value_deleter_callback(get.value);
        if (other.rank != rank || other.size != own->size) return "the nodes disagree";
    }
    return NULL;
}

static const char *judge_start(const PJRT_Client_Create_Args *args, seat *own) {
    const PJRT_NamedValue *visible =
        option_named(args, "visible_devices", PJRT_NamedValue_kInt64List);
    const PJRT_NamedValue *id = option_named(args, "node_id", PJRT_NamedValue_kInt64);
    const PJRT_NamedValue *count = option_named(args, "num_nodes", PJRT_NamedValue_kInt64);
    if (!visible) return id || count ? "a node would take every GPU" : NULL;
    *own = (seat){id ? id->int64_value : 0, count ? count->int64_value : 1,
                  visible->value_size == 1 ? visible->int64_array_value[0] : -1};
    int listed = count_in("CUDA_VISIBLE_DEVICES");
    if (listed && own->chip >= listed) return "no such visible device";
    return own->size > 1 ? exchange_topologies(args, own) : NULL;
}

const strict_vendor vendor = {
    .device_kind = "NVIDIA H100 80GB HBM3",
    .minor_version = 104,
    // Among those of that file and of xla/xla.proto.
    .client_options = " allocator memory_fraction node_id num_nodes preallocate visible_devices ",
    .compile_flags = " xla_allow_excess_precision xla_gpu_deterministic_ops "
                     "xla_gpu_enable_triton_gemm xla_gpu_shard_autotuning ",
    .judge_start = judge_start,
    .flag_for_ranks = "xla_gpu_shard_autotuning",
};
