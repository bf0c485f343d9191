// A PJRT plugin that only pretends to compile. It refuses a module that holds the text of
// FAKE_REFUSES, and crashes on one that holds that of FAKE_CRASHES.
#include <pjrt_c_api.h>
#include <stdlib.h>
#include <string.h>

static char anything;
static const char refusal[] = "the fake compiler has no such operation";

static bool holds(const PJRT_Program *program, const char *variable) {
    const char *text = getenv(variable);
    return text && memmem(program->code, program->code_size, text, strlen(text));
}

static PJRT_Error *compile(PJRT_Compile_Args *args) {
    if (holds(args->program, "FAKE_CRASHES")) abort();
    args->executable = (PJRT_Executable *)&anything;
    return holds(args->program, "FAKE_REFUSES") ? (PJRT_Error *)&anything : NULL;
}

static PJRT_Error *measure(PJRT_Executable_GetCompiledMemoryStats_Args *args) {
    args->output_size_in_bytes = 1;
    args->temp_size_in_bytes = 1 << 30;
    return NULL;
}

static void describe(PJRT_Error_Message_Args *args) {
    args->message = refusal;
    args->message_size = strlen(refusal);
}

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) { return NULL; }
static PJRT_Error *create_topology(PJRT_TopologyDescription_Create_Args *args) { return NULL; }
static PJRT_Error *destroy(PJRT_Executable_Destroy_Args *args) { return NULL; }
static PJRT_Error *classify(PJRT_Error_GetCode_Args *args) { return NULL; }
static void forget(PJRT_Error_Destroy_Args *args) {}

// NOLINTNEXTLINE(readability-identifier-naming): PJRT's name
__attribute__((visibility("default"))) const PJRT_Api *GetPjrtApi(void) {
    static const PJRT_Api api = {
        .struct_size = PJRT_Api_STRUCT_SIZE,
        .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, NULL, PJRT_API_MAJOR, PJRT_API_MINOR},
        .PJRT_Error_Destroy = forget,
        .PJRT_Error_Message = describe,
        .PJRT_Error_GetCode = classify,
        .PJRT_Plugin_Initialize = initialize,
        .PJRT_TopologyDescription_Create = create_topology,
        .PJRT_Compile = compile,
        .PJRT_Executable_GetCompiledMemoryStats = measure,
        .PJRT_Executable_Destroy = destroy};
    return &api;
}
