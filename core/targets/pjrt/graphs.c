#include "targets/pjrt/graphs.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Compile time grows faster than a graph does, and a launch costs tens of microseconds.
    OPERATOR_BOUND = 256,
    NODE_BOUND = 1 << 16, // room for an optimizer's step, which is then cut by parameters
    SHORTEST_REPEAT = 24,
    SHORTEST_PIECE = 32,
    LEAST_CONSTANT_VIEW = 128, // a TPU's lanes; a shorter view has nothing to align
};

static bool has_cudnn(const pn_vendor *vendor, int capability) {
    return vendor->cudnn_attention_capability && capability >= vendor->cudnn_attention_capability;
}

void pn_vendor_list_kernels(const pn_vendor *vendor, int capability, unsigned *kernels) {
    if (vendor->dialect.has_linear_algebra)
        kernels[PN_FOURIER] = kernels[PN_CHOLESKY] = kernels[PN_SOLVE_TRIANGLE] = 1 << PN_F32;
    if (vendor->dialect.has_float8_dot) kernels[PN_FLOAT8_DOT] = 1 << PN_U8;
    if (has_cudnn(vendor, capability))
        kernels[PN_ATTENTION] = kernels[PN_ATTENTION_BACKWARD] = 1 << PN_F16 | 1 << PN_BF16;
}

pn_dialect pn_shape_graphs_for(pn_target *target, const pn_vendor *vendor, int compute_capability,
                               const pn_target_options *options) {
    pn_dialect dialect = vendor->dialect;
    dialect.truncates_int64 = options->narrowable_dtypes >> PN_I64 & 1;
    target->splits_int64 = (dialect.narrowed_dtypes & ~options->narrowable_dtypes) >> PN_I64 & 1;
    target->limits = vendor->limits;
    target->limits.missing_dtypes &= ~options->narrowable_dtypes;
    target->limits.attends_by_cudnn = has_cudnn(vendor, compute_capability);
    target->has_deterministic_mode = vendor->deterministic_flag != NULL;
    target->cuts =
        (pn_cut_policy){OPERATOR_BOUND, NODE_BOUND, SHORTEST_REPEAT, .cuts_threads_apart = true};
    target->shortest_piece = SHORTEST_PIECE;
    target->least_constant_view = LEAST_CONSTANT_VIEW;
    memset(target->kernels, 0, sizeof target->kernels);
    pn_vendor_list_kernels(vendor, compute_capability, target->kernels);
    return dialect;
}

pn_compile_options pn_compile_options_of(const pn_vendor *vendor) {
    const char *flags = getenv("XLA_FLAGS"), *unwanted = vendor->unwanted_flag;
    bool is_named = unwanted && flags && strstr(flags, unwanted);
    return (pn_compile_options){.prefers_quick_compiles = vendor->prefers_quick_compiles,
                                .unwanted_flags = {is_named ? NULL : unwanted}};
}
