// Reading a lowering's arguments, and collecting its results.
#include "ops/forms/call.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/strides.h"
#include "ops/forms/casting.h"

void pn_call_begin(pn_call *call, pn_builder *b, const pn_operator *op) {
    call->b = b;
    call->op = op;
    call->result_count = 0;
    for (int i = 0; i < PN_MAX_ARGS; i++) {
        call->args[i].kind = PN_ARG_NONE;
        call->args[i].count = 0;
    }
}

static bool expect(pn_call *c, int i, pn_arg_kind kind) {
    if (c->args[i].kind != kind) pn_refuse(c->b, "argument %d is of the wrong kind", i);
    return c->args[i].kind == kind;
}

pn_value *pn_value_of(pn_call *c, const pn_arg *tensor) {
    if (tensor->kind == PN_ARG_TENSOR)
        return tensor->value ? tensor->value : c->load(c, &tensor->tensor);
    if (tensor->kind == PN_ARG_CPU_SCALAR)
        return pn_scalar(c->b, tensor->scalar_dtype, tensor->number);
    return pn_refuse(c->b, "a tensor is missing");
}

pn_arg pn_arg_with_value(const pn_tensor *layout, pn_value *value) {
    pn_arg arg = {.kind = PN_ARG_TENSOR, .tensor = *layout, .value = value};
    arg.tensor.dtype = value->dtype;
    return arg;
}

pn_value *pn_tensor_at(pn_call *c, int i) { return pn_value_of(c, &c->args[i]); }

pn_value *pn_optional_tensor_at(pn_call *c, int i) {
    return pn_is_given(c, i) ? pn_tensor_at(c, i) : NULL;
}

pn_value *pn_operand_at(pn_call *c, int i, pn_dtype dtype) {
    if (c->args[i].kind == PN_ARG_NUMBER) return pn_cast_number(c->b, c->args[i].number, dtype);
    return pn_cast(c->b, pn_tensor_at(c, i), dtype);
}

static bool fits(pn_number number, pn_dtype dtype) {
    double real = pn_number_real(number);
    if (dtype == PN_BOOL || dtype == PN_F64) return true;
    if (pn_is_float(dtype))
        return !isfinite(real) || fabs(real) <= (dtype == PN_F16    ? 65504.0
                                                 : dtype == PN_BF16 ? 0x1.fep127
                                                                    : FLT_MAX);
    if (dtype == PN_I64 && number.dtype != PN_F64) return true;
    double range = ldexp(1, 8 * (int)pn_dtype_size(dtype) - !pn_is_unsigned(dtype));
    // A negative integer may wrap around to an unsigned type.
    double least = !pn_is_unsigned(dtype) ? -range : number.dtype == PN_F64 ? 0 : 1 - range;
    return real >= least && real <= range - 1 && real < 0x1p63;
}

pn_value *pn_filler_at(pn_call *c, int i, pn_dtype dtype) {
    const pn_arg *arg = &c->args[i];
    if ((arg->kind == PN_ARG_NUMBER || arg->kind == PN_ARG_CPU_SCALAR) && !fits(arg->number, dtype))
        return pn_refuse(c->b, "the number does not fit in %s", pn_dtype_name(dtype));
    return pn_operand_at(c, i, dtype);
}

int64_t pn_integer_at(pn_call *c, int i, int64_t absent) {
    if (!pn_is_given(c, i) || !expect(c, i, PN_ARG_NUMBER)) return absent;
    pn_number number = c->args[i].number;
    return number.dtype == PN_F64 ? pn_real_to_integer(number.real) : number.integer;
}

double pn_real_at(pn_call *c, int i, double absent) {
    if (!pn_is_given(c, i) || !expect(c, i, PN_ARG_NUMBER)) return absent;
    return pn_number_real(c->args[i].number);
}

pn_dtype pn_dtype_at(pn_call *c, int i, pn_dtype absent) {
    return pn_is_given(c, i) && expect(c, i, PN_ARG_DTYPE) ? c->args[i].dtype : absent;
}

bool pn_is_number(const pn_arg *arg, double number) {
    if (arg->kind != PN_ARG_NUMBER) return false;
    if (arg->number.dtype == PN_C128) return arg->number.real == number && arg->imaginary == 0;
    return pn_number_real(arg->number) == number;
}

bool pn_is_string(const pn_arg *arg, const char *string) {
    return arg->kind == PN_ARG_STRING && strcmp(arg->string, string) == 0;
}

void pn_integers_at(pn_call *c, int i, int count, int64_t *integers) {
    const pn_arg *list = &c->args[i];
    bool is_valid = expect(c, i, PN_ARG_INTEGERS) && (list->count == count || list->count == 1);
    if (!is_valid) pn_refuse(c->b, "argument %d needs %d integers", i, count);
    for (int j = 0; j < count; j++)
        integers[j] = is_valid ? list->integers[list->count == 1 ? 0 : j] : 1;
}

int pn_wrap_axis(pn_builder *b, int64_t dim, int rank) {
    if (rank == 0) rank = 1;
    if (dim >= -rank && dim < rank) return (int)(dim < 0 ? dim + rank : dim);
    pn_refuse(b, "a dimension is out of range");
    return 0;
}

int pn_axis_at(pn_call *c, int i, int rank) {
    return pn_wrap_axis(c->b, pn_integer_at(c, i, 0), rank);
}

unsigned pn_axes_at(pn_call *c, int i, int rank) {
    const pn_arg *dims = &c->args[i];
    unsigned all = (1U << rank) - 1, axes = 0;
    if (dims->kind == PN_ARG_NUMBER) return 1U << pn_axis_at(c, i, rank) & all;
    if (!pn_is_given(c, i) || !expect(c, i, PN_ARG_INTEGERS) || dims->count == 0) return all;
    for (int64_t j = 0; j < dims->count; j++) {
        unsigned axis = 1U << pn_wrap_axis(c->b, dims->integers[j], rank);
        if (axes & axis) pn_refuse(c->b, "a dimension is repeated");
        axes |= axis;
    }
    return axes & all;
}

int64_t pn_read_now(pn_call *c, pn_value *x) {
    pn_reads *reads = c->reads;
    if (reads->asked < reads->answer_count) return reads->answers[reads->asked++];
    if (x->count != 1 || reads->answer_count == PN_MAX_ANSWERS)
        pn_builder_fail(c->b, PN_FAILED, "%s cannot read this value", c->op->overloads);
    x = pn_dense(c->b, pn_convert(c->b, x, PN_I64));
    if (c->b->status == PN_OK) reads->question = pn_value_hold(x);
    pn_refuse(c->b, "a shape depends on data");
    return 0;
}

// NULL if there is no layout left to choose.
static pn_outcome *add_result(pn_call *c, pn_value *value) {
    if (c->result_count == PN_MAX_OUTCOMES) {
        pn_builder_fail(c->b, PN_FAILED, "%s has too many results", c->op->overloads);
        return NULL;
    }
    pn_outcome *outcome = &c->results[c->result_count++];
    outcome->value = value;
    outcome->dtype = value ? value->dtype : PN_BOOL;
    outcome->is_number = outcome->is_stored = false;
    return value && c->b->status == PN_OK ? outcome : NULL;
}

void pn_return(pn_call *c, pn_value *value) {
    pn_outcome *outcome = add_result(c, value);
    if (outcome) pn_row_major_strides(value->rank, value->sizes, outcome->strides);
}

void pn_return_in_order(pn_call *c, pn_value *value, const int *order) {
    pn_outcome *outcome = add_result(c, value);
    if (outcome) pn_strides_in_order(value->rank, value->sizes, order, outcome->strides);
}

void pn_return_in_format(pn_call *c, pn_value *value, pn_memory_format format) {
    int order[PN_MAX_RANK];
    if ((format == PN_CHANNELS_LAST && value->rank != 4) ||
        (format == PN_CHANNELS_LAST_3D && value->rank != 5))
        pn_refuse(c->b, "the memory format needs another number of dimensions");
    pn_format_order(format, value->rank, order);
    pn_return_in_order(c, value, order);
}

void pn_return_like(pn_call *c, pn_value *value, const pn_arg *tensor, pn_memory_format format) {
    const pn_tensor *like = &tensor->tensor;
    if (format != PN_PRESERVE || tensor->kind != PN_ARG_TENSOR) {
        pn_return_in_format(c, value, format);
    } else if (value->count == 0 || pn_is_dense(like->rank, like->sizes, like->strides)) {
        pn_outcome *outcome = add_result(c, value);
        for (int axis = 0; outcome && axis < like->rank; axis++)
            outcome->strides[axis] = like->strides[axis];
    } else {
        int order[PN_MAX_RANK];
        pn_order_following(1, &like, like->rank, like->sizes, order);
        pn_return_in_order(c, value, order);
    }
}

void pn_return_number(pn_call *c, pn_number number) {
    pn_return_undefined(c);
    c->results[c->result_count - 1].is_number = true;
    c->results[c->result_count - 1].number = number;
}

void pn_update(pn_call *c, const pn_arg *tensor, pn_value *value) {
    const pn_tensor *to = &tensor->tensor;
    if (tensor->kind != PN_ARG_TENSOR || tensor->value || value->dtype != to->dtype ||
        !pn_has_shape(value, to->rank, to->sizes))
        pn_refuse(c->b, "an argument cannot take its update");
    if (c->b->status == PN_OK) c->store(c, to, value);
}

void pn_return_updated(pn_call *c) {
    pn_return(c, pn_tensor_at(c, 0));
    c->results[c->result_count - 1].is_stored = true;
}
