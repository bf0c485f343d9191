// A strict plugin computes on XLA's CPU plugin, and refuses what one vendor refuses. Each is
// proxy.c and its helpers, linked with one file that defines `vendor`. To be a judge of Ponte, it
// takes every rule from the vendor's sources, and includes none of Ponte's headers.
#ifndef STRICT_VENDOR_H
#define STRICT_VENDOR_H

#include "job.h"
#include "module.h"

typedef struct strict_vendor {
    const char *device_kind;
    int minor_version; // of the PJRT API, unless STRICT_MINOR_VERSION gives another
    bool wants_exact_sizes, wants_device_assignment;
    // Those that it is known to take, each with a space on both sides.
    const char *client_options, *compile_flags;
    // Each gives the reason for a refusal, which is static, or NULL.
    const char *(*judge_operation)(const operation *op);
    const char *(*judge_type)(span tensor); // what is between the brackets of "tensor<2x3xf32>"
    // Fills in what the vendor's variables or options say of this process, if it is a rank.
    const char *(*judge_start)(const PJRT_Client_Create_Args *args, seat *own);
    const char *flag_for_ranks; // that their compiles must name, or NULL
} strict_vendor;

extern const strict_vendor vendor;

#endif
