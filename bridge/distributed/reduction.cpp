#include "reduction.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/scalar_tensor.h>

namespace ponte {
namespace {

using Op = c10d::ReduceOp;

bool gloo_reduces(at::ScalarType dtype) {
    return dtype == at::kFloat || dtype == at::kDouble || dtype == at::kHalf ||
           dtype == at::kBFloat16 || dtype == at::kChar || dtype == at::kByte ||
           dtype == at::kBool || dtype == at::kInt || dtype == at::kLong;
}

at::Tensor number(double value) { return at::scalar_tensor(value, at::kDouble); }

at::Tensor factor_of(const Op &op) {
    const auto *given = dynamic_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
    TORCH_CHECK_VALUE(given, "PREMUL_SUM needs a factor");
    return given->tensor_factor.defined() ? given->tensor_factor.reshape({})
                                          : number(given->double_factor);
}

} // namespace

Reduction::Reduction(const Op &op, at::ScalarType dtype, int ranks)
    : part_dtype_(c10::toRealValueType(dtype)), gloo_op_(op.op_) {
    const bool is_float = c10::isFloatingType(part_dtype_);
    const bool is_sum = gloo_op_ == Op::SUM || gloo_op_ == Op::AVG || gloo_op_ == Op::PREMUL_SUM;
    const bool is_bitwise = gloo_op_ == Op::BAND || gloo_op_ == Op::BOR || gloo_op_ == Op::BXOR;
    TORCH_CHECK_TYPE(gloo_reduces(part_dtype_), "a collective cannot reduce ", dtype, " tensors");
    TORCH_CHECK_VALUE(gloo_op_ != Op::UNUSED, "ReduceOp.UNUSED is not a reduction");
    TORCH_CHECK_VALUE(is_sum || !c10::isComplexType(dtype),
                      "complex tensors can only be summed or averaged");
    TORCH_CHECK_TYPE(!is_bitwise || !is_float, "a bitwise reduction cannot take ", dtype,
                     " tensors");
    TORCH_CHECK_TYPE(gloo_op_ != Op::AVG || dtype != at::kBool, "bool tensors cannot be averaged");
    TORCH_CHECK_TYPE(gloo_op_ != Op::PREMUL_SUM || is_float, "PREMUL_SUM cannot take ", dtype,
                     " tensors");
    if (gloo_op_ == Op::PREMUL_SUM)
        factor_ = factor_of(op);
    else if (gloo_op_ == Op::AVG && part_dtype_ == at::kHalf) // the sum itself could overflow
        factor_ = number(1.0 / ranks);
    else if (gloo_op_ == Op::AVG)
        divisor_ = ranks;
    if (is_sum) gloo_op_ = dtype == at::kBool ? Op::MAX : Op::SUM;
}

at::Tensor Reduction::contribution(const at::Tensor &tensor) const {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return factor_.defined() ? tensor.mul(factor_).to(tensor.scalar_type()) : tensor;
}

pn_reduction Reduction::core_op() const {
    switch (gloo_op_) {
    case Op::PRODUCT: return PN_REDUCE_BY_PRODUCT;
    case Op::MAX: return PN_REDUCE_BY_MAX;
    case Op::MIN: return PN_REDUCE_BY_MIN;
    case Op::BAND: return PN_REDUCE_BY_AND;
    case Op::BOR: return PN_REDUCE_BY_OR;
    case Op::BXOR: return PN_REDUCE_BY_XOR;
    default: return PN_REDUCE_BY_SUM;
    }
}

void Reduction::conclude(const at::Tensor &result) const {
    if (divisor_ == 1) return;
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    if (c10::isFloatingType(part_dtype_))
        result.div_(divisor_);
    else
        result.div_(divisor_, "trunc");
}

} // namespace ponte
