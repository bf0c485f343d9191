// The size of each of PJRT's structures, by version. The source is the history of OpenXLA's
// xla/pjrt/c/pjrt_c_api.h, and tests/core/targets/pjrt/test_abi.c compares with any copy of that.
#include "targets/pjrt/abi.h"

// NOLINTBEGIN(bugprone-sizeof-expression): a last field may well be a pointer

static size_t executable_memory_size(int minor) {
    if (minor >= 104) return PJRT_SIZE(pjrt_executable_memory, of_allocations);
    if (minor >= 90) return PJRT_SIZE(pjrt_executable_memory, total_bytes);
    if (minor >= 72) return PJRT_SIZE(pjrt_executable_memory, peak_bytes);
    return PJRT_SIZE(pjrt_executable_memory, of_the_host);
}

size_t pjrt_execute_options_size(int minor) {
    if (minor >= 112) return PJRT_SIZE(pjrt_execute_options, output_callbacks);
    if (minor >= 108) return PJRT_SIZE(pjrt_execute_options, calls_back_in_row_major);
    if (minor >= 97) return PJRT_SIZE(pjrt_execute_options, slices);
    if (minor >= 78) return PJRT_SIZE(pjrt_execute_options, incarnations);
    if (minor >= 76) return PJRT_SIZE(pjrt_execute_options, call_location);
    if (minor >= 64) return PJRT_SIZE(pjrt_execute_options, context);
    return PJRT_SIZE(pjrt_execute_options, kept_inputs);
}

size_t pjrt_arguments_size(pjrt_function function, int minor) {
    switch (function) {
    case PJRT_ERROR_DESTROY:
    case PJRT_EVENT_DESTROY:
    case PJRT_EVENT_AWAIT:
    case PJRT_CLIENT_DESTROY:
    case PJRT_EXECUTABLE_DESTROY:
    case PJRT_LOADED_DESTROY:
    case PJRT_BUFFER_DESTROY:
    case PJRT_TOPOLOGY_DESTROY: return PJRT_SIZE(pjrt_handle, handle);
    case PJRT_ERROR_CODE:
    case PJRT_DESCRIPTION_ID: return PJRT_SIZE(pjrt_handle, code);
    case PJRT_BUFFER_IS_DELETED: return PJRT_SIZE(pjrt_handle, flag);
    case PJRT_DEVICE_DESCRIPTION:
    case PJRT_LOADED_EXECUTABLE:
    case PJRT_CLIENT_TOPOLOGY: return PJRT_SIZE(pjrt_handle, owned);
    case PJRT_ERROR_MESSAGE:
    case PJRT_CLIENT_PLATFORM_VERSION:
    case PJRT_CLIENT_DEVICES:
    case PJRT_LOADED_DEVICES:
    case PJRT_CLIENT_DMA_MAP:
    case PJRT_DESCRIPTION_KIND: return PJRT_SIZE(pjrt_sequence, count);
    case PJRT_DESCRIPTION_ATTRIBUTES: return PJRT_SIZE(pjrt_attributes, items);
    case PJRT_CLIENT_DMA_UNMAP: return PJRT_SIZE(pjrt_sequence, items);
    case PJRT_EXECUTABLE_SERIALIZE:
    case PJRT_TOPOLOGY_SERIALIZE: return PJRT_SIZE(pjrt_serialize, release);
    case PJRT_EVENT_ON_READY: return PJRT_SIZE(pjrt_on_ready, context);
    case PJRT_CLIENT_CREATE:
        return minor >= 61 ? PJRT_SIZE(pjrt_client_create, try_get_store)
                           : PJRT_SIZE(pjrt_client_create, client);
    case PJRT_CLIENT_COMPILE: return PJRT_SIZE(pjrt_compile, loaded);
    case PJRT_CLIENT_UPLOAD: return PJRT_SIZE(pjrt_upload, buffer);
    case PJRT_DEVICE_MEMORY:
        return minor >= 113 ? PJRT_SIZE(pjrt_memory, peak_allocated_bytes.is_set)
                            : PJRT_SIZE(pjrt_memory, peak_pool_bytes.is_set);
    case PJRT_LOADED_EXECUTE: return PJRT_SIZE(pjrt_execute, device);
    case PJRT_DESERIALIZE_AND_LOAD:
        if (minor >= 111) return PJRT_SIZE(pjrt_deserialize, load_options);
        return minor >= PJRT_LOADS_WITH_OPTIONS ? PJRT_SIZE(pjrt_deserialize, options_length)
                                                : PJRT_SIZE(pjrt_deserialize, loaded);
    case PJRT_BUFFER_DOWNLOAD: return PJRT_SIZE(pjrt_download, done);
    case PJRT_TOPOLOGY_CREATE: return PJRT_SIZE(pjrt_topology_create, topology);
    case PJRT_COMPILE_FOR_TOPOLOGY: return PJRT_SIZE(pjrt_compile_for_topology, executable);
    case PJRT_EXECUTABLE_MEMORY: return executable_memory_size(minor);
    case PJRT_PLUGIN_INITIALIZE:
    case PJRT_FUNCTIONS_NEEDED: break;
    }
    return sizeof(pjrt_header);
}

// NOLINTEND(bugprone-sizeof-expression)
