// What a plugin's compiler is told along with a program. Nothing here owns memory.
#ifndef PN_PJRT_OPTIONS_H
#define PN_PJRT_OPTIONS_H

#include "base/text.h"

typedef struct pn_compile_options {
    int replica_count;
    const int64_t *device_ids; // the plugin's, for each replica
    bool is_for_cpu;
    bool prefers_quick_compiles;
    bool is_tiny;                  // the program does so little that optimizing it would never pay
    const char *unwanted_flags[2]; // to turn off. Each may be NULL
    const char *wanted_flag;       // to turn on, or NULL
} pn_compile_options;

// Appends them as a serialized CompileOptionsProto.
void pn_put_compile_options(pn_text *proto, pn_compile_options options);

#endif
