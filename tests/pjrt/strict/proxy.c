// The function table of a strict plugin. Each function judges its arguments, and passes them to the
// plugin at XLA_CPU_PLUGIN. A function that is not listed here is missing from the table.
//   STRICT_MINOR_VERSION   claim this version of the PJRT API
//   STRICT_RECORD          write each module and its options to this folder, and judge neither
//   STRICT_DEVICE_COUNT    offer so many devices, and not two
//   STRICT_REFUSES         compile no module that has this text
//   STRICT_LOADS_AS_BUILT  ignore the options that an executable is loaded with
#include <dlfcn.h>
#include <pjrt_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compile.h"
#include "cpu.h"
#include "vendor.h"

enum { MOST_BYTES = 1024, DEVICE_COUNT = 2 };

static const PJRT_Api *real;
static PJRT_Api api;
static seat own;
static PJRT_Client *client;
static PJRT_Device *own_device; // NULL unless the process is a rank

typedef struct refusal {
    const void *mark; // the address of `api`, with which none of the real plugin's errors begins
    char message[600];
} refusal;

static PJRT_Error *refuse(const char *reason, span culprit) {
    refusal *error = malloc(sizeof *error);
    if (!error) abort();
    error->mark = &api;
    (void)snprintf(error->message, sizeof error->message, "%s refuses: %s: %.*s",
                   vendor.device_kind, reason, (int)(culprit.end - culprit.start), culprit.start);
    return (PJRT_Error *)error;
}

static bool is_refusal(const PJRT_Error *error) {
    return error && ((const refusal *)error)->mark == &api;
}

// By how many bytes each version made a structure grow: the history of OpenXLA's header.
static const struct {
    const char *name;
    int minor_version, bytes;
} history[] = {
    {"Client_Create_Args", 61, 16},
    {"ExecuteOptions", 64, 8},
    {"Executable_DeserializeAndLoad_Args", 71, 16},
    {"Executable_GetCompiledMemoryStats_Args", 72, 8},
    {"ExecuteOptions", 76, 8},
    {"ExecuteOptions", 78, 24},
    {"Executable_GetCompiledMemoryStats_Args", 90, 8},
    {"ExecuteOptions", 97, 8},
    {"Executable_GetCompiledMemoryStats_Args", 104, 24},
    {"ExecuteOptions", 108, 1},
    {"Executable_DeserializeAndLoad_Args", 111, 8},
    {"ExecuteOptions", 112, 23},
    {"Device_MemoryStats_Args", 113, 16},
};

static PJRT_Error *check_size(const char *name, size_t given, long size_in_header) {
    long size = size_in_header;
    for (size_t i = 0; i < sizeof history / sizeof *history; i++) {
        int since = history[i].minor_version;
        if (strcmp(history[i].name, name) == 0)
            size += history[i].bytes *
                    ((api.pjrt_api_version.minor_version >= since) - (PJRT_API_MINOR >= since));
    }
    if (given == (size_t)size ||
        (!vendor.wants_exact_sizes && given > (size_t)size && given <= MOST_BYTES))
        return NULL;
    char reason[80];
    (void)snprintf(reason, sizeof reason, "a struct_size of %zu, where its own is %ld", given,
                   size);
    (void)fprintf(stderr, "%s: %s\n", name, reason); // the caller may ignore the error
    return refuse(reason, span_of(name));
}

#define CHECK_SIZE(Name, pointer)                                                                  \
    do {                                                                                           \
        PJRT_Error *error = check_size(#Name, (pointer)->struct_size, PJRT_##Name##_STRUCT_SIZE);  \
        if (error) return error;                                                                   \
    } while (0)

// The real plugin gets a copy, which is long enough for its own version. Every byte that the caller
// claims to have is read and written back.
#define WRAP(Name, callee)                                                                         \
    static PJRT_Error *strict_##Name(PJRT_##Name##_Args *args) {                                   \
        CHECK_SIZE(Name##_Args, args);                                                             \
        union {                                                                                    \
            char bytes[MOST_BYTES];                                                                \
            PJRT_##Name##_Args args;                                                               \
        } copy = {0};                                                                              \
        size_t size = args->struct_size;                                                           \
        memcpy(&copy, args, size);                                                                 \
        copy.args.struct_size = PJRT_##Name##_Args_STRUCT_SIZE;                                    \
        PJRT_Error *error = callee(&copy.args);                                                    \
        copy.args.struct_size = size;                                                              \
        memcpy(args, &copy, size);                                                                 \
        return error;                                                                              \
    }

static void destroy_error(PJRT_Error_Destroy_Args *args) {
    if (check_size("", args->struct_size, PJRT_Error_Destroy_Args_STRUCT_SIZE)) abort();
    if (is_refusal(args->error))
        free(args->error);
    else
        real->PJRT_Error_Destroy(args);
}

static void describe_error(PJRT_Error_Message_Args *args) {
    if (check_size("", args->struct_size, PJRT_Error_Message_Args_STRUCT_SIZE)) abort();
    if (!is_refusal(args->error)) {
        real->PJRT_Error_Message(args);
        return;
    }
    args->message = ((const refusal *)args->error)->message;
    args->message_size = strlen(args->message);
}

static PJRT_Error *classify_error(PJRT_Error_GetCode_Args *args) {
    if (!is_refusal(args->error)) return real->PJRT_Error_GetCode(args);
    args->code = PJRT_Error_Code_INVALID_ARGUMENT;
    return NULL;
}

static PJRT_Error *create_client(PJRT_Client_Create_Args *args) {
    for (size_t i = 0; i < args->num_options; i++) {
        const PJRT_NamedValue *option = &args->create_options[i];
        CHECK_SIZE(NamedValue, option);
        span name = {option->name, option->name + option->name_size};
        if (!is_among(name, vendor.client_options)) return refuse("no such client option", name);
    }
    const char *reason = getenv("STRICT_JOB") ? vendor.judge_start(args, &own) : NULL;
    if (!reason && own.size) reason = take_chip(&own);
    if (reason) return refuse(reason, span_of("the start"));
    long asked = own.size ? own.size : number_in("STRICT_DEVICE_COUNT");
    PJRT_NamedValue count = {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                             .name = "cpu_device_count",
                             .name_size = strlen("cpu_device_count"),
                             .type = PJRT_NamedValue_kInt64,
                             .int64_value = asked > 0 ? asked : DEVICE_COUNT,
                             .value_size = 1};
    PJRT_Client_Create_Args changed = {args->struct_size, .create_options = &count,
                                       .num_options = 1};
    PJRT_Error *error = real->PJRT_Client_Create(&changed);
    client = args->client = changed.client;
    return error;
}

static PJRT_Error *list_devices(PJRT_Client_AddressableDevices_Args *args) {
    PJRT_Error *error = real->PJRT_Client_AddressableDevices(args);
    if (error || !own.size) return error;
    args->addressable_devices += device_of(&own);
    args->num_addressable_devices = 1;
    own_device = args->addressable_devices[0];
    return NULL;
}

static PJRT_Error *name_device(PJRT_DeviceDescription_Kind_Args *args) {
    args->device_kind = vendor.device_kind;
    args->device_kind_size = strlen(vendor.device_kind);
    return NULL;
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
    CHECK_SIZE(Program, args->program);
    PJRT_Program program = *args->program;
    span module = {program.code, program.code + program.code_size}, culprit;
    span options = {args->compile_options, args->compile_options + args->compile_options_size};
    const char *folder = getenv("STRICT_RECORD"), *reason;
    if (folder && !record(folder, module, options)) return refuse("cannot write", span_of(folder));
    if (!folder &&
        ((reason = judge_options(options, &culprit)) || (reason = judge_module(module, &culprit))))
        return refuse(reason, culprit);
    if (own.size > 1 && vendor.flag_for_ranks && !contains(options, vendor.flag_for_ranks))
        return refuse("the compile would wait for the other ranks", span_of(vendor.flag_for_ranks));
    if (getenv("STRICT_REFUSES") && contains(module, getenv("STRICT_REFUSES")))
        return refuse("it was told to", span_of(getenv("STRICT_REFUSES")));

    PJRT_Client_Compile_Args changed = *args;
    char *cpu_options = options_for_cpu(options, module, &changed.compile_options_size);
    program.code = module_for_cpu(module, &program.code_size);
    changed.program = &program;
    changed.compile_options = cpu_options;
    PJRT_Error *error = real->PJRT_Client_Compile(&changed);
    args->executable = changed.executable;
    free(cpu_options);
    free(program.code);
    return error;
}

static const char *name_if_wide(PJRT_Buffer_Type type) {
    switch (type) {
    case PJRT_Buffer_Type_S64: return "i64";
    case PJRT_Buffer_Type_U64: return "ui64";
    case PJRT_Buffer_Type_F64: return "f64";
    case PJRT_Buffer_Type_C64: return "complex<f32>";
    case PJRT_Buffer_Type_C128: return "complex<f64>";
    default: return NULL;
    }
}

static PJRT_Error *upload(PJRT_Client_BufferFromHostBuffer_Args *args) {
    const char *type = name_if_wide(args->type);
    const char *reason = type && vendor.judge_type ? vendor.judge_type(span_of(type)) : NULL;
    return reason ? refuse(reason, span_of(type)) : real->PJRT_Client_BufferFromHostBuffer(args);
}

static PJRT_Error *download(PJRT_Buffer_ToHostBuffer_Args *args) {
    if (args->host_layout) CHECK_SIZE(Buffer_MemoryLayout, args->host_layout);
    return real->PJRT_Buffer_ToHostBuffer(args);
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *args) {
    CHECK_SIZE(ExecuteOptions, args->options);
    PJRT_ExecuteOptions options = {0};
    size_t size = args->options->struct_size;
    memcpy(&options, args->options, size < sizeof options ? size : sizeof options);
    options.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE;
    PJRT_LoadedExecutable_Execute_Args changed = *args;
    changed.options = &options;
    if (own_device) return execute_in_job(real, client, own_device, &changed);
    return real->PJRT_LoadedExecutable_Execute(&changed);
}

static PJRT_Error *load(PJRT_Executable_DeserializeAndLoad_Args *args) {
    if (getenv("STRICT_LOADS_AS_BUILT")) {
        args->overridden_serialized_compile_options = NULL;
        args->overridden_serialized_compile_options_size = 0;
    }
    return real->PJRT_Executable_DeserializeAndLoad(args);
}

#define UNCHANGED(X, Name) X(Name, real->PJRT_##Name)
#define FUNCTIONS(X)                                                                               \
    X(Error_GetCode, classify_error)                                                               \
    X(Client_Create, create_client)                                                                \
    X(Client_AddressableDevices, list_devices)                                                     \
    X(Client_Compile, compile)                                                                     \
    X(Executable_DeserializeAndLoad, load)                                                         \
    X(Client_BufferFromHostBuffer, upload)                                                         \
    X(DeviceDescription_Kind, name_device)                                                         \
    X(LoadedExecutable_Execute, execute)                                                           \
    X(Buffer_ToHostBuffer, download)                                                               \
    UNCHANGED(X, Plugin_Initialize)                                                                \
    UNCHANGED(X, Event_Destroy)                                                                    \
    UNCHANGED(X, Event_Await)                                                                      \
    UNCHANGED(X, Event_OnReady)                                                                    \
    UNCHANGED(X, Client_DmaMap)                                                                    \
    UNCHANGED(X, Client_DmaUnmap)                                                                  \
    UNCHANGED(X, Client_Destroy)                                                                   \
    UNCHANGED(X, Client_PlatformVersion)                                                           \
    UNCHANGED(X, LoadedExecutable_AddressableDevices)                                              \
    UNCHANGED(X, Client_TopologyDescription)                                                       \
    UNCHANGED(X, TopologyDescription_Serialize)                                                    \
    UNCHANGED(X, DeviceDescription_Id)                                                             \
    UNCHANGED(X, Device_GetDescription)                                                            \
    UNCHANGED(X, Device_MemoryStats)                                                               \
    UNCHANGED(X, Executable_Destroy)                                                               \
    UNCHANGED(X, Executable_Serialize)                                                             \
    UNCHANGED(X, Executable_GetCompiledMemoryStats)                                                \
    UNCHANGED(X, LoadedExecutable_Destroy)                                                         \
    UNCHANGED(X, LoadedExecutable_GetExecutable)                                                   \
    UNCHANGED(X, Buffer_Destroy)                                                                   \
    UNCHANGED(X, Buffer_IsDeleted)

FUNCTIONS(WRAP)

__attribute__((visibility("default"))) const PJRT_Api *GetPjrtApi(void) {
    const PJRT_Api *(*get_real)(void);
    void *library = dlopen(XLA_CPU_PLUGIN, RTLD_NOW);
    void *symbol = library ? dlsym(library, "GetPjrtApi") : NULL;
    if (!symbol) return NULL;
    memcpy((void *)&get_real, (void *)&symbol, sizeof symbol);
    real = get_real();
    const char *claimed = getenv("STRICT_MINOR_VERSION");
    api = (PJRT_Api){.struct_size = PJRT_Api_STRUCT_SIZE,
                     .pjrt_api_version = real->pjrt_api_version,
                     .PJRT_Error_Destroy = destroy_error,
                     .PJRT_Error_Message = describe_error};
    api.pjrt_api_version.minor_version =
        claimed ? (int)strtol(claimed, NULL, 10) : vendor.minor_version;
#define OFFER(Name, callee) api.PJRT_##Name = strict_##Name;
    FUNCTIONS(OFFER)
    return &api;
}
