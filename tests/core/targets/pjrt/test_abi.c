// Ponte's PJRT structures against OpenXLA's own header, of whichever version the build has found.
#include "check.h"

#if __has_include(<pjrt_c_api.h>)
#include <pjrt_c_api.h>

#include "targets/pjrt/plugin.h"

// NOLINTBEGIN(bugprone-sizeof-expression): many fields are pointers

// A later version may have appended fields, which must then fit in the room.
static void check_size(const char *name, size_t ours, size_t theirs) {
    bool is_right = PJRT_API_MINOR <= PJRT_NEWEST_MINOR_VERSION
                        ? ours == theirs
                        : ours <= theirs && theirs <= ours + sizeof(pjrt_room);
    CHECKF(is_right, "%s has %zu bytes in 0.%d, not %zu", name, theirs, PJRT_API_MINOR, ours);
}

#define SIZE(ours, Theirs) check_size(#Theirs, ours, PJRT_##Theirs##_STRUCT_SIZE)

#define FIELD(ours, our_field, Theirs, their_field)                                                \
    CHECKF(offsetof(ours, our_field) == offsetof(PJRT_##Theirs, their_field) &&                    \
               PJRT_SIZE(ours, our_field) == PJRT_SIZE(PJRT_##Theirs, their_field),                \
           "%s.%s is misplaced", #ours, #our_field)

#define HAS_ROOM(type, size) CHECK((size) + sizeof(pjrt_room) <= sizeof(type))

#define FUNCTION(OURS, type, Theirs)                                                               \
    CHECK(offsetof(pjrt_api, functions[PJRT_##OURS]) == offsetof(PJRT_Api, PJRT_##Theirs));        \
    SIZE(pjrt_arguments_size(PJRT_##OURS, PJRT_API_MINOR), Theirs##_Args);                         \
    HAS_ROOM(type, pjrt_arguments_size(PJRT_##OURS, PJRT_NEWEST_MINOR_VERSION))

#define HANDLE(OURS, Theirs, their_handle)                                                         \
    FUNCTION(OURS, pjrt_handle, Theirs);                                                           \
    FIELD(pjrt_handle, handle, Theirs##_Args, their_handle)

#define QUESTION(OURS, Theirs, their_handle, our_answer, their_answer)                             \
    HANDLE(OURS, Theirs, their_handle);                                                            \
    FIELD(pjrt_handle, our_answer, Theirs##_Args, their_answer)

#define SEQUENCE(OURS, Theirs, their_handle, their_items, their_count)                             \
    FUNCTION(OURS, pjrt_sequence, Theirs);                                                         \
    FIELD(pjrt_sequence, handle, Theirs##_Args, their_handle);                                     \
    FIELD(pjrt_sequence, items, Theirs##_Args, their_items);                                       \
    FIELD(pjrt_sequence, count, Theirs##_Args, their_count)

#define SERIALIZE(OURS, Theirs, what)                                                              \
    FUNCTION(OURS, pjrt_serialize, Theirs);                                                        \
    FIELD(pjrt_serialize, handle, Theirs##_Args, what);                                            \
    FIELD(pjrt_serialize, bytes, Theirs##_Args, serialized_bytes);                                 \
    FIELD(pjrt_serialize, count, Theirs##_Args, serialized_bytes_size);                            \
    FIELD(pjrt_serialize, owner, Theirs##_Args, serialized_##what);                                \
    FIELD(pjrt_serialize, release, Theirs##_Args, serialized_##what##_deleter)

static const pn_plugin plugin = {.minor_version = PJRT_API_MINOR};

static void test_simple_calls(void) {
    FIELD(pjrt_api, major_version, Api, pjrt_api_version.major_version);
    FIELD(pjrt_api, minor_version, Api, pjrt_api_version.minor_version);
    FUNCTION(PLUGIN_INITIALIZE, pjrt_handle, Plugin_Initialize);
    HANDLE(ERROR_DESTROY, Error_Destroy, error);
    HANDLE(EVENT_DESTROY, Event_Destroy, event);
    HANDLE(EVENT_AWAIT, Event_Await, event);
    HANDLE(CLIENT_DESTROY, Client_Destroy, client);
    HANDLE(EXECUTABLE_DESTROY, Executable_Destroy, executable);
    HANDLE(LOADED_DESTROY, LoadedExecutable_Destroy, executable);
    HANDLE(BUFFER_DESTROY, Buffer_Destroy, buffer);
    HANDLE(TOPOLOGY_DESTROY, TopologyDescription_Destroy, topology);
    QUESTION(ERROR_CODE, Error_GetCode, error, code, code);
    QUESTION(DESCRIPTION_ID, DeviceDescription_Id, device_description, code, id);
    QUESTION(BUFFER_IS_DELETED, Buffer_IsDeleted, buffer, flag, is_deleted);
    QUESTION(DEVICE_DESCRIPTION, Device_GetDescription, device, owned, device_description);
    QUESTION(LOADED_EXECUTABLE, LoadedExecutable_GetExecutable, loaded_executable, owned,
             executable);
    QUESTION(CLIENT_TOPOLOGY, Client_TopologyDescription, client, owned, topology);
    SEQUENCE(ERROR_MESSAGE, Error_Message, error, message, message_size);
    SEQUENCE(CLIENT_PLATFORM_VERSION, Client_PlatformVersion, client, platform_version,
             platform_version_size);
    SEQUENCE(CLIENT_DEVICES, Client_AddressableDevices, client, addressable_devices,
             num_addressable_devices);
    FUNCTION(DESCRIPTION_ATTRIBUTES, pjrt_attributes, DeviceDescription_Attributes);
    FIELD(pjrt_attributes, description, DeviceDescription_Attributes_Args, device_description);
    FIELD(pjrt_attributes, count, DeviceDescription_Attributes_Args, num_attributes);
    FIELD(pjrt_attributes, items, DeviceDescription_Attributes_Args, attributes);
    SEQUENCE(DESCRIPTION_KIND, DeviceDescription_Kind, device_description, device_kind,
             device_kind_size);
    SERIALIZE(EXECUTABLE_SERIALIZE, Executable_Serialize, executable);
    SERIALIZE(TOPOLOGY_SERIALIZE, TopologyDescription_Serialize, topology);
    CHECK((int)PJRT_RESOURCE_EXHAUSTED == PJRT_Error_Code_RESOURCE_EXHAUSTED);
}

static void test_creating(void) {
    CHECK(sizeof(pjrt_option) == sizeof(PJRT_NamedValue));
    SIZE(pn_named_option("", 0).header.struct_size, NamedValue);
    FIELD(pjrt_option, name, NamedValue, name);
    FIELD(pjrt_option, name_length, NamedValue, name_size);
    FIELD(pjrt_option, type, NamedValue, type);
    FIELD(pjrt_option, string, NamedValue, string_value);
    FIELD(pjrt_option, integer, NamedValue, int64_value);
    FIELD(pjrt_option, real, NamedValue, float_value);
    FIELD(pjrt_option, flag, NamedValue, bool_value);
    FIELD(pjrt_option, count, NamedValue, value_size);
    CHECK((int)PJRT_OPTION_STRING == PJRT_NamedValue_kString);
    CHECK((int)PJRT_OPTION_INTEGER == PJRT_NamedValue_kInt64);
    CHECK((int)PJRT_OPTION_FLOAT == PJRT_NamedValue_kFloat);
    CHECK((int)PJRT_OPTION_BOOL == PJRT_NamedValue_kBool);

    FUNCTION(CLIENT_CREATE, pjrt_client_create, Client_Create);
    FIELD(pjrt_client_create, options, Client_Create_Args, create_options);
    FIELD(pjrt_client_create, option_count, Client_Create_Args, num_options);
    FIELD(pjrt_client_create, client, Client_Create_Args, client);

    FUNCTION(TOPOLOGY_CREATE, pjrt_topology_create, TopologyDescription_Create);
    FIELD(pjrt_topology_create, name, TopologyDescription_Create_Args, topology_name);
    FIELD(pjrt_topology_create, name_length, TopologyDescription_Create_Args, topology_name_size);
    FIELD(pjrt_topology_create, options, TopologyDescription_Create_Args, create_options);
    FIELD(pjrt_topology_create, option_count, TopologyDescription_Create_Args, num_options);
    FIELD(pjrt_topology_create, topology, TopologyDescription_Create_Args, topology);
}

static void test_joining(void) {
    FIELD(pjrt_client_create, get, Client_Create_Args, kv_get_callback);
    FIELD(pjrt_client_create, get_store, Client_Create_Args, kv_get_user_arg);
    FIELD(pjrt_client_create, put, Client_Create_Args, kv_put_callback);
    FIELD(pjrt_client_create, put_store, Client_Create_Args, kv_put_user_arg);
    FIELD(pjrt_option, integers, NamedValue, int64_array_value);
    CHECK((int)PJRT_OPTION_INTEGERS == PJRT_NamedValue_kInt64List);
    SEQUENCE(LOADED_DEVICES, LoadedExecutable_AddressableDevices, executable, addressable_devices,
             num_addressable_devices);

#define GETTER(ours, Theirs)                                                                       \
    FIELD(ours, key, Theirs, key);                                                                 \
    FIELD(ours, key_length, Theirs, key_size);                                                     \
    FIELD(ours, answer.make_error, Theirs, callback_error);                                        \
    FIELD(ours, answer.store, Theirs, user_arg);                                                   \
    FIELD(ours, answer.value, Theirs, value);                                                      \
    FIELD(ours, answer.value_length, Theirs, value_size);                                          \
    FIELD(ours, answer.release, Theirs, value_deleter_callback)
    GETTER(pjrt_store_get, KeyValueGetCallback_Args);
    FIELD(pjrt_store_get, milliseconds, KeyValueGetCallback_Args, timeout_in_ms);
#if PJRT_API_MINOR >= 61
    GETTER(pjrt_store_try_get, KeyValueTryGetCallback_Args);
    FIELD(pjrt_client_create, try_get, Client_Create_Args, kv_try_get_callback);
    FIELD(pjrt_client_create, try_get_store, Client_Create_Args, kv_try_get_user_arg);
#endif
    FIELD(pjrt_store_put, key, KeyValuePutCallback_Args, key);
    FIELD(pjrt_store_put, key_length, KeyValuePutCallback_Args, key_size);
    FIELD(pjrt_store_put, value, KeyValuePutCallback_Args, value);
    FIELD(pjrt_store_put, value_length, KeyValuePutCallback_Args, value_size);
    FIELD(pjrt_store_put, make_error, KeyValuePutCallback_Args, callback_error);
    FIELD(pjrt_store_put, store, KeyValuePutCallback_Args, user_arg);
    CHECK((int)PJRT_DEADLINE_EXCEEDED == PJRT_Error_Code_DEADLINE_EXCEEDED);
    CHECK((int)PJRT_NOT_FOUND == PJRT_Error_Code_NOT_FOUND);
    CHECK((int)PJRT_UNAVAILABLE == PJRT_Error_Code_UNAVAILABLE);
}

static void test_statistics(void) {
    FUNCTION(DEVICE_MEMORY, pjrt_memory, Device_MemoryStats);
    FIELD(pjrt_memory, device, Device_MemoryStats_Args, device);
    FIELD(pjrt_memory, bytes_in_use, Device_MemoryStats_Args, bytes_in_use);
    FIELD(pjrt_memory, limit_bytes.value, Device_MemoryStats_Args, bytes_limit);
    FIELD(pjrt_memory, limit_bytes.is_set, Device_MemoryStats_Args, bytes_limit_is_set);

#define STATISTIC(ours, theirs)                                                                    \
    FIELD(pjrt_executable_memory, ours, Executable_GetCompiledMemoryStats_Args, theirs)
    FUNCTION(EXECUTABLE_MEMORY, pjrt_executable_memory, Executable_GetCompiledMemoryStats);
    STATISTIC(executable, executable);
    STATISTIC(output_bytes, output_size_in_bytes);
    STATISTIC(aliased_bytes, alias_size_in_bytes);
    STATISTIC(temporary_bytes, temp_size_in_bytes);
}

static void test_compiling(void) {
    SIZE(pn_mlir_program(&plugin, "", 0).header.struct_size, Program);
    HAS_ROOM(pjrt_program, pn_mlir_program(&plugin, "", 0).header.struct_size);
    FIELD(pjrt_program, code, Program, code);
    FIELD(pjrt_program, code_length, Program, code_size);
    FIELD(pjrt_program, format, Program, format);
    FIELD(pjrt_program, format_length, Program, format_size);

    FUNCTION(CLIENT_COMPILE, pjrt_compile, Client_Compile);
    FIELD(pjrt_compile, client, Client_Compile_Args, client);
    FIELD(pjrt_compile, program, Client_Compile_Args, program);
    FIELD(pjrt_compile, options, Client_Compile_Args, compile_options);
    FIELD(pjrt_compile, options_length, Client_Compile_Args, compile_options_size);
    FIELD(pjrt_compile, loaded, Client_Compile_Args, executable);

    FUNCTION(COMPILE_FOR_TOPOLOGY, pjrt_compile_for_topology, Compile);
    FIELD(pjrt_compile_for_topology, topology, Compile_Args, topology);
    FIELD(pjrt_compile_for_topology, program, Compile_Args, program);
    FIELD(pjrt_compile_for_topology, options, Compile_Args, compile_options);
    FIELD(pjrt_compile_for_topology, options_length, Compile_Args, compile_options_size);
    FIELD(pjrt_compile_for_topology, executable, Compile_Args, executable);

    FUNCTION(DESERIALIZE_AND_LOAD, pjrt_deserialize, Executable_DeserializeAndLoad);
    FIELD(pjrt_deserialize, client, Executable_DeserializeAndLoad_Args, client);
    FIELD(pjrt_deserialize, bytes, Executable_DeserializeAndLoad_Args, serialized_executable);
    FIELD(pjrt_deserialize, count, Executable_DeserializeAndLoad_Args, serialized_executable_size);
    FIELD(pjrt_deserialize, loaded, Executable_DeserializeAndLoad_Args, loaded_executable);
}

static void test_transfers(void) {
#define UPLOAD(ours, theirs) FIELD(pjrt_upload, ours, Client_BufferFromHostBuffer_Args, theirs)
    FUNCTION(CLIENT_UPLOAD, pjrt_upload, Client_BufferFromHostBuffer);
    UPLOAD(client, client);
    UPLOAD(data, data);
    UPLOAD(type, type);
    UPLOAD(sizes, dims);
    UPLOAD(rank, num_dims);
    UPLOAD(semantics, host_buffer_semantics);
    UPLOAD(device, device);
    UPLOAD(done, done_with_host_buffer);
    UPLOAD(buffer, buffer);
    CHECK((int)PJRT_COPY_DURING_CALL == PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
    CHECK((int)PJRT_COPY_UNTIL_DONE == PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes);
#if PJRT_API_MINOR >= 70
    SEQUENCE(CLIENT_DMA_MAP, Client_DmaMap, client, data, size);
    FUNCTION(CLIENT_DMA_UNMAP, pjrt_sequence, Client_DmaUnmap);
    FIELD(pjrt_sequence, items, Client_DmaUnmap_Args, data);
#endif

    pjrt_layout layout = pn_untiled_layout(&plugin, NULL, 0);
    SIZE(layout.header.struct_size, Buffer_MemoryLayout);
    SIZE(layout.tiled_header.struct_size, Buffer_MemoryLayout_Tiled);
    HAS_ROOM(pjrt_layout, layout.header.struct_size);
    FIELD(pjrt_layout, minor_to_major, Buffer_MemoryLayout, tiled.minor_to_major);
    FIELD(pjrt_layout, rank, Buffer_MemoryLayout, tiled.minor_to_major_size);
    FIELD(pjrt_layout, kind, Buffer_MemoryLayout, type);
    CHECK(layout.kind == PJRT_Buffer_MemoryLayout_Type_Tiled);

    FUNCTION(BUFFER_DOWNLOAD, pjrt_download, Buffer_ToHostBuffer);
    FIELD(pjrt_download, buffer, Buffer_ToHostBuffer_Args, src);
    FIELD(pjrt_download, layout, Buffer_ToHostBuffer_Args, host_layout);
    FIELD(pjrt_download, data, Buffer_ToHostBuffer_Args, dst);
    FIELD(pjrt_download, bytes, Buffer_ToHostBuffer_Args, dst_size);
    FIELD(pjrt_download, done, Buffer_ToHostBuffer_Args, event);
}

static void test_running(void) {
    SIZE(pn_default_execute_options(&plugin).header.struct_size, ExecuteOptions);
    HAS_ROOM(pjrt_execute_options, pjrt_execute_options_size(PJRT_NEWEST_MINOR_VERSION));

    FUNCTION(LOADED_EXECUTE, pjrt_execute, LoadedExecutable_Execute);
    FIELD(pjrt_execute, loaded, LoadedExecutable_Execute_Args, executable);
    FIELD(pjrt_execute, options, LoadedExecutable_Execute_Args, options);
    FIELD(pjrt_execute, inputs, LoadedExecutable_Execute_Args, argument_lists);
    FIELD(pjrt_execute, device_count, LoadedExecutable_Execute_Args, num_devices);
    FIELD(pjrt_execute, input_count, LoadedExecutable_Execute_Args, num_args);
    FIELD(pjrt_execute, outputs, LoadedExecutable_Execute_Args, output_lists);
    FIELD(pjrt_execute, done, LoadedExecutable_Execute_Args, device_complete_events);

    FUNCTION(EVENT_ON_READY, pjrt_on_ready, Event_OnReady);
    FIELD(pjrt_on_ready, event, Event_OnReady_Args, event);
    FIELD(pjrt_on_ready, callback, Event_OnReady_Args, callback);
    FIELD(pjrt_on_ready, context, Event_OnReady_Args, user_arg);
}

// NOLINTEND(bugprone-sizeof-expression)

int main(void) {
    test_simple_calls();
    test_creating();
    test_joining();
    test_statistics();
    test_compiling();
    test_transfers();
    test_running();
    printf("PJRT %d.%d: ", PJRT_API_MAJOR, PJRT_API_MINOR);
    return finish_tests();
}

#else

int main(void) {
    enum { SKIPPED = 77 };
    printf("skipped: pjrt_c_api.h was not found; pip install xla-cpu-pjrt\n");
    return SKIPPED;
}

#endif
