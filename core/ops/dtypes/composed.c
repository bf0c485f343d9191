// Finding the rule for a call with composed arguments, and taking complex tensors apart and putting
// them together.
#include "ops/dtypes/composed.h"

#include <string.h>

#include "base/names.h"
#include "base/strides.h"

const pn_tensor *pn_as_stored(pn_builder *b, const pn_tensor *tensor, pn_stored_tensor *room) {
    room->tensor = *tensor;
    room->tensor.dtype = pn_part_dtype(tensor->dtype);
    if (!pn_is_complex(tensor->dtype)) return &room->tensor;
    bool fits = tensor->rank < PN_MAX_RANK && pn_multiply(tensor->offset, 2, &room->tensor.offset);
    for (int axis = 0; axis < tensor->rank && fits; axis++) {
        room->sizes[axis] = tensor->sizes[axis];
        fits = pn_multiply(tensor->strides[axis], 2, &room->strides[axis]);
    }
    if (!fits) {
        pn_refuse(b, "a complex tensor has too many dimensions, or too long a stride");
        return &room->tensor;
    }
    room->sizes[tensor->rank] = 2;
    room->strides[tensor->rank] = 1;
    room->tensor.rank++;
    room->tensor.sizes = room->sizes;
    room->tensor.strides = room->strides;
    return &room->tensor;
}

// Taking apart

static pn_value *part_of_pairs(pn_builder *b, pn_value *pairs, int part) {
    if (b->status != PN_OK) return pn_placeholder();
    int rank = pairs->rank - 1;
    return pn_reshape(b, pn_slice(b, pairs, rank, part, 1), rank, pairs->sizes);
}

// In memory order, so that nothing is transposed.
static pn_value *negated(pn_builder *b, pn_value *x) {
    int order[PN_MAX_RANK];
    pn_order_of(x, order);
    pn_value *y = pn_neg(b, pn_widen(b, pn_permute(b, x, order)));
    return pn_unpermute(b, pn_convert(b, y, x->dtype), order);
}

// Its own inverse, so it serves for loading and for storing.
static pn_complex parts_of_stored(pn_builder *b, pn_value *stored, const pn_arg *tensor) {
    bool is_negated = tensor->lazy & PN_NEGATED, is_conjugated = tensor->lazy & PN_CONJUGATED;
    if (!pn_is_complex(tensor->tensor.dtype))
        return (pn_complex){is_negated ? negated(b, stored) : stored,
                            pn_zeros(b, stored->dtype, stored->rank, stored->sizes)};
    pn_complex z = {part_of_pairs(b, stored, PN_REAL_PART),
                    part_of_pairs(b, stored, PN_IMAGINARY_PART)};
    if (is_negated) z.re = negated(b, z.re);
    if (is_negated != is_conjugated) z.im = negated(b, z.im);
    return z;
}

static pn_complex parts_of_number(pn_builder *b, const pn_arg *arg, pn_dtype part) {
    bool is_complex = arg->number.dtype == PN_C128;
    return (pn_complex){pn_scalar(b, part, is_complex ? pn_real(arg->number.real) : arg->number),
                        pn_scalar(b, part, pn_real(is_complex ? arg->imaginary : 0))};
}

pn_complex pn_complex_of(pn_call *c, const pn_arg *tensor) {
    if (tensor->kind == PN_ARG_CPU_SCALAR)
        return parts_of_number(c->b, tensor, pn_part_dtype(tensor->scalar_dtype));
    pn_value *stored = pn_value_of(c, tensor);
    return c->b->status == PN_OK ? parts_of_stored(c->b, stored, tensor)
                                 : (pn_complex){stored, stored};
}

pn_complex pn_complex_at(pn_call *c, int i, pn_dtype part) {
    if (c->args[i].kind == PN_ARG_NUMBER) return parts_of_number(c->b, &c->args[i], part);
    return pn_complex_convert(c->b, pn_complex_of(c, &c->args[i]), part);
}

// Putting together

// Whether the parts still lie side by side, as they do in a copy.
static bool are_interleaved(pn_complex z) {
    return z.re->primitive == PN_READ && z.im->primitive == PN_READ &&
           z.re->operands[0] == z.im->operands[0] && z.im->argument == z.re->argument + 1 &&
           memcmp(z.re->attributes, z.im->attributes, (size_t)z.re->rank * sizeof(int64_t)) == 0;
}

// Joined in the memory order of `strides`, so that storing the pairs copies nothing.
static pn_value *pairs_of(pn_builder *b, pn_complex z, const int64_t *strides) {
    int rank = z.re->rank, order[PN_MAX_RANK];
    if (are_interleaved(z)) {
        int64_t sizes[PN_MAX_RANK], steps[PN_MAX_RANK];
        memcpy(sizes, z.re->sizes, (size_t)rank * sizeof *sizes);
        pn_strides_of(z.re, steps);
        sizes[rank] = 2;
        steps[rank] = 1;
        return pn_read(b, z.re->operands[0], z.re->argument, rank + 1, sizes, steps);
    }
    pn_memory_order(rank, z.re->sizes, strides, order);
    order[rank] = rank;
    pn_value *parts[] = {pn_unsqueeze(b, pn_permute(b, z.re, order), rank),
                         pn_unsqueeze(b, pn_permute(b, z.im, order), rank)};
    return pn_unpermute(b, pn_concatenate(b, 2, parts, rank), order);
}

void pn_return_imaginary(pn_call *c, pn_value *imaginary) {
    if (c->b->status != PN_OK) return;
    pn_outcome *outcome = &c->results[c->result_count - 1];
    pn_value *real = outcome->value;
    if (!real || !(PN_ON_FLOATS >> real->dtype & 1) || real->rank == PN_MAX_RANK ||
        imaginary->dtype != real->dtype || !pn_same_shape(real, imaginary)) {
        pn_refuse(c->b, "the result is neither complex64 nor complex128");
        return;
    }
    outcome->dtype = real->dtype == PN_F32 ? PN_C64 : PN_C128;
    outcome->value = pairs_of(c->b, (pn_complex){real, imaginary}, outcome->strides);
}

void pn_return_as_float8(pn_call *c, pn_dtype dtype) {
    if (c->b->status != PN_OK) return;
    pn_outcome *outcome = &c->results[c->result_count - 1];
    if (outcome->dtype != PN_U8) pn_refuse(c->b, "the result is not a float8");
    outcome->dtype = dtype;
}

// What the storage of a lazy destination must hold, for the tensor to equal the result.
static void store_lazily(pn_call *c, const pn_arg *destination) {
    pn_outcome *outcome = &c->results[0];
    if (c->result_count != 1 || outcome->dtype != destination->tensor.dtype) {
        pn_refuse(c->b, "the destination has another dtype than the result");
        return;
    }
    pn_complex z = parts_of_stored(c->b, outcome->value, destination);
    if (!pn_has_shape(z.re, destination->tensor.rank, destination->tensor.sizes))
        pn_refuse(c->b, "a lazy destination cannot be resized");
    outcome->value = z.re;
    if (pn_is_complex(outcome->dtype)) pn_return_imaginary(c, z.im);
}

// Choosing the rule

enum { HAS_COMPLEX = 1 << 0, HAS_FLOAT8 = 1 << 1, HAS_LAZY = 1 << 2 };

static unsigned traits_of_dtype(pn_dtype dtype) {
    return !pn_is_composed(dtype) ? 0 : pn_is_complex(dtype) ? HAS_COMPLEX : HAS_FLOAT8;
}

static unsigned traits_of(const pn_arg *args, int64_t count) {
    unsigned traits = 0;
    for (const pn_arg *arg = args; arg < args + count; arg++) {
        if (arg->kind == PN_ARG_TENSOR)
            traits |= traits_of_dtype(arg->tensor.dtype) | (arg->lazy ? HAS_LAZY : 0);
        else if (arg->kind == PN_ARG_NUMBER || arg->kind == PN_ARG_CPU_SCALAR)
            traits |= traits_of_dtype(pn_dtype_of(arg));
        else if (arg->kind == PN_ARG_DTYPE)
            traits |= traits_of_dtype(arg->dtype);
        else if (arg->kind == PN_ARG_LIST && arg->count > 0)
            traits |= traits_of(arg->items, arg->count);
    }
    return traits;
}

bool pn_is_plain(const pn_arg *arg) { return traits_of(arg, 1) == 0; }

static const pn_rule *rule_among(const pn_rule *rules, const char *name) {
    for (const pn_rule *rule = rules; rule->names; rule++)
        if (pn_names_include(rule->names, name)) return rule;
    return NULL;
}

static const pn_rule *rule_for(const char *name, unsigned traits) {
    static const pn_rule casts[] = {{"copy", pn_copy_composed}, {0}};
    static const pn_rule lazy_reals[] = {{"clone neg", pn_lower_real_parts, "v"}, {0}};
    const pn_rule *rule = rule_among(casts, name);
    if (rule) return rule;
    if (traits == HAS_LAZY) return rule_among(lazy_reals, name);
    if (traits & HAS_FLOAT8) return traits == HAS_FLOAT8 ? rule_among(pn_float8_rules, name) : NULL;
    rule = rule_among(pn_complex_elementwise_rules, name);
    return rule ? rule : rule_among(pn_complex_linear_rules, name);
}

void pn_lower(pn_call *c, const char *name, int arg_count, const pn_arg *destination) {
    unsigned traits = traits_of(c->args, arg_count) | (destination ? traits_of(destination, 1) : 0);
    if (traits == 0) {
        c->op->lower(c);
        return;
    }
    const pn_rule *rule = name ? rule_for(name, traits) : NULL;
    if (rule)
        rule->lower(c, rule);
    else
        pn_refuse(c->b, "its lowering takes no %s argument",
                  traits & HAS_FLOAT8    ? "float8"
                  : traits & HAS_COMPLEX ? "complex"
                                         : "lazily negated");
    if (destination && destination->lazy && c->b->status == PN_OK) store_lazily(c, destination);
}

void pn_lower_as_it_is(pn_call *c, const pn_rule *rule) { c->op->lower(c); }
