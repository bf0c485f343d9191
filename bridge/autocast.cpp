// Autocast, with CUDA's lists of what runs in which precision.
#undef AT_PER_OPERATOR_HEADERS // the lists name operators from all over ATen
#include <ATen/autocast_mode.h>

#include "operators.h"

namespace ponte {

void register_autocast(torch::Library &aten, torch::Library &all_namespaces) {
    all_namespaces.fallback(torch::CppFunction::makeFallthrough());

    // PyTorch's macros expect these names.
    using namespace at;
    using namespace at::autocast;
    torch::Library &m = aten;
#define LOWER(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FLOAT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FLOAT_BY_DEFAULT(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
    AT_FORALL_LOWER_PRECISION_FP(LOWER)
    AT_FORALL_FP32(FLOAT)
    AT_FORALL_FP32_SET_OPT_DTYPE(FLOAT_BY_DEFAULT)
    AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
    AT_FORALL_PROMOTE(WIDEST)
    // CUDA refuses this one, which is unsafe in half precision. The CPU does as here.
    FLOAT(binary_cross_entropy)
    // nn's attention layers leave their fast paths only for CUDA's autocast.
    LOWER(_native_multi_head_attention)
    LOWER(_addmm_activation)
}

} // namespace ponte
