// Which operators scaled_dot_product_attention becomes. It takes the CPU's route, to the same pair
// of fused operators, which are lowered. So sdpa_kernel is obeyed, and a refused call can run on
// the CPU like any other.
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>

#include "emulation.h"
#include "operators.h"

namespace ponte {
namespace {

// With dropout, the CPU holds all the scores. Up to this many, so does the device, and keeps the
// second derivatives that only that way has.
constexpr int64_t most_scores_with_dropout = int64_t{1} << 20;

int64_t choose_attention(const at::Tensor &query, const at::Tensor &key, const at::Tensor &value,
                         const std::optional<at::Tensor> &mask, double dropout, bool is_causal,
                         std::optional<double> scale, bool is_grouped) {
    const auto on_the_cpu = [&](double share) {
        return at::native::_fused_sdp_choice_cpp(query, key, value, mask, share, is_causal, scale,
                                                 is_grouped);
    };
    const int64_t chosen = on_the_cpu(dropout);
    // The operator with dropout has no CPU kernel, for a fallback or for a check to run.
    if (!(dropout > 0 && dropout < 1) || query.scalar_type() == at::kDouble || emulated_chip() ||
        on_the_cpu(0) != static_cast<int64_t>(at::SDPBackend::flash_attention))
        return chosen;
    const c10::SymInt scores =
        query.sym_size(0) * query.sym_size(1) * query.sym_size(2) * key.sym_size(2);
    return scores > most_scores_with_dropout ? static_cast<int64_t>(at::SDPBackend::overrideable)
                                             : chosen;
}

} // namespace

void register_attention(torch::Library &aten) {
    aten.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
}

} // namespace ponte
