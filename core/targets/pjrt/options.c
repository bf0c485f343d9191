// XLA's compile options, as a protobuf message.
#include "targets/pjrt/options.h"

#include <string.h>

#include "base/integer.h"
#include "targets/pjrt/protobuf.h"

// Field numbers, by message.
enum { BUILD_OPTIONS = 3, FLAG_OVERRIDES = 7 };
enum { REPLICAS = 4, PARTITIONS = 5, DEVICE_ASSIGNMENT = 9, OPTIMIZATION_LEVEL = 24 };
enum { ASSIGNED_REPLICAS = 1, ASSIGNED_COMPUTATIONS = 2, COMPUTATION_DEVICES = 3 };
enum { DEVICE_IDS = 1 };
enum { FLAG_NAME = 1, FLAG_VALUE = 2 };
typedef enum flag_type { BOOLEAN = 2, INTEGER = 3 } flag_type;
enum { EFFORT_O1 = 19 };

static void put_flag(pn_text *proto, const char *name, flag_type type, int setting) {
    pn_text entry = {0}, value = {0};
    pn_proto_put_bytes(&entry, FLAG_NAME, name, (int64_t)strlen(name));
    pn_proto_put_number(&value, (int)type, setting);
    pn_proto_put_message(&entry, FLAG_VALUE, &value);
    pn_proto_put_message(proto, FLAG_OVERRIDES, &entry);
}

static void put_assignment(pn_text *build, int replica_count, const int64_t *device_ids) {
    pn_text assignment = {0}, devices = {0};
    pn_proto_put_number(&assignment, ASSIGNED_REPLICAS, replica_count);
    pn_proto_put_number(&assignment, ASSIGNED_COMPUTATIONS, 1);
    for (int i = 0; i < replica_count; i++)
        pn_proto_put_number(&devices, DEVICE_IDS, device_ids[i]);
    pn_proto_put_message(&assignment, COMPUTATION_DEVICES, &devices);
    pn_proto_put_message(build, DEVICE_ASSIGNMENT, &assignment);
}

void pn_put_compile_options(pn_text *proto, pn_compile_options options) {
    pn_text build = {0};
    pn_proto_put_number(&build, REPLICAS, options.replica_count);
    pn_proto_put_number(&build, PARTITIONS, 1);
    put_assignment(&build, options.replica_count, options.device_ids);
    if (options.prefers_quick_compiles) pn_proto_put_number(&build, OPTIMIZATION_LEVEL, EFFORT_O1);
    pn_proto_put_message(proto, BUILD_OPTIONS, &build);

    put_flag(proto, "xla_allow_excess_precision", BOOLEAN, false); // it skips half types' roundings
    for (int i = 0; i < PN_LENGTH(options.unwanted_flags); i++)
        if (options.unwanted_flags[i]) put_flag(proto, options.unwanted_flags[i], BOOLEAN, false);
    if (options.wanted_flag) put_flag(proto, options.wanted_flag, BOOLEAN, true);
    if (!options.is_for_cpu) return;
    put_flag(proto, "xla_cpu_enable_fast_min_max", BOOLEAN, false); // it drops NaN
    // It keeps a packed copy of a matrix by its address, and so misses an update in place.
    put_flag(proto, "xla_cpu_use_xnnpack", BOOLEAN, false);
    if (!options.is_tiny) return;
    // Together these cut a compile to a third.
    put_flag(proto, "xla_backend_optimization_level", INTEGER, 0);
    put_flag(proto, "xla_cpu_parallel_codegen_split_count", INTEGER, 1);
    put_flag(proto, "xla_cpu_use_fusion_emitters", BOOLEAN, false);
}
