#include "passes/pad/padded.h"

void pn_append_factor(pn_builder *b, pn_padded *x, int axis, pn_factor factor, pn_value **scalar) {
    int last = x->count - 1;
    if (factor.fit == PN_EXACT && factor.size == 1) return;
    if (factor.fit == PN_EXACT && last >= 0 && x->axes[last] == axis &&
        x->factors[last].fit == PN_EXACT) {
        x->factors[last] = pn_exact_factor(x->factors[last].size * factor.size);
    } else if (x->count == PN_MAX_RANK) {
        pn_refuse(b, "an array has too many factors");
    } else {
        x->factors[x->count] = factor;
        x->axes[x->count] = axis;
        x->scalars[x->count++] = scalar;
    }
}

bool pn_has_padding(const pn_padded *x, unsigned axes) {
    for (int i = 0; i < x->count; i++)
        if (x->factors[i].fit != PN_EXACT && pn_has_bit(axes, x->axes[i])) return true;
    return false;
}

void pn_true_sizes(const pn_padded *x, int64_t *sizes) {
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = 1;
    for (int i = 0; i < x->count; i++)
        sizes[x->axes[i]] *= x->factors[i].size;
}

void pn_capacities(const pn_padded *x, int64_t *sizes) {
    for (int axis = 0; axis < x->rank; axis++)
        sizes[axis] = 1;
    for (int i = 0; i < x->count; i++)
        sizes[x->axes[i]] *= x->factors[i].capacity;
}

pn_padding pn_padding_of(const pn_padded *x) {
    pn_padding padding = {0};
    for (int i = 0; i < x->count && pn_has_padding(x, PN_ALL_AXES); i++) {
        pn_factor factor = x->factors[i];
        if (i > 0 && factor.fit == PN_EXACT && x->factors[i - 1].fit == PN_EXACT)
            factor = pn_exact_factor(padding.factors[--padding.count].size * factor.size);
        padding.factors[padding.count++] = factor;
    }
    return padding;
}

pn_padded pn_flat_shape(pn_builder *b, const pn_padded *x, int first, int count) {
    pn_padded flat = {.rank = 1};
    for (int i = 0; i < x->count; i++)
        if (x->axes[i] >= first && x->axes[i] < first + count)
            pn_append_factor(b, &flat, 0, x->factors[i], x->scalars[i]);
    return flat;
}

pn_dtype pn_position_dtype(const pn_padded *x) {
    double count = 1;
    for (int i = 0; i < x->count; i++)
        count *= (double)x->factors[i].capacity;
    return count < INT32_MAX / 2.0 ? PN_I32 : PN_I64;
}

static pn_value *size_of(pn_builder *b, const pn_padded *x, int i, pn_dtype dtype) {
    pn_number size = pn_integer(x->factors[i].size);
    if (x->factors[i].fit == PN_EXACT) return pn_constant(b, dtype, size);
    if (!x->scalars[i] || dtype != PN_I32) return pn_scalar(b, dtype, size);
    if (!*x->scalars[i]) *x->scalars[i] = pn_scalar(b, dtype, size);
    return *x->scalars[i];
}

// As x's axis, followed by axes of size 1.
static pn_value *is_own_in_factor(pn_builder *b, const pn_padded *x, int i) {
    int64_t around[3] = {1, x->factors[i].capacity, 1}, sizes[PN_MAX_RANK];
    for (int j = 0; j < x->count; j++)
        if (j != i && x->axes[j] == x->axes[i]) around[j < i ? 0 : 2] *= x->factors[j].capacity;
    pn_dtype dtype = around[1] < INT32_MAX ? PN_I32 : PN_I64;
    pn_value *entries = pn_convert(b, pn_iota(b, around[1]), dtype);
    pn_value *is_own = pn_unsqueeze(b, pn_lt(b, entries, size_of(b, x, i, dtype)), 1);
    for (int axis = 0; axis < x->rank - x->axes[i]; axis++)
        sizes[axis] = axis == 0 ? pn_product(around, 3) : 1;
    return pn_reshape(b, pn_broadcast(b, is_own, 3, around), x->rank - x->axes[i], sizes);
}

pn_value *pn_is_own(pn_builder *b, const pn_padded *x, unsigned axes) {
    pn_value *all = NULL;
    for (int i = 0; i < x->count; i++) {
        if (x->factors[i].fit == PN_EXACT || !pn_has_bit(axes, x->axes[i])) continue;
        pn_value *one = is_own_in_factor(b, x, i);
        all = all ? pn_and(b, all, one) : one;
    }
    return all;
}

pn_value *pn_filled(pn_builder *b, const pn_padded *x, unsigned axes, pn_number number) {
    pn_value *is_own = pn_is_own(b, x, axes);
    if (!is_own) return x->value;
    return pn_select(b, is_own, x->value, pn_constant(b, x->value->dtype, number));
}

// Takes a position apart into its digits, and puts them together with the other radices.
static pn_value *change_radices(pn_builder *b, const pn_padded *x, pn_value *position,
                                bool is_to_padded) {
    int first = 1; // the radix of the outermost factor does not matter
    while (first < x->count && x->factors[first].fit == PN_EXACT)
        first++;
    if (first >= x->count) return position;
    pn_value *digits[PN_MAX_RANK], *radices[PN_MAX_RANK];
    for (int i = x->count - 1; i >= first; i--) {
        pn_value *size = size_of(b, x, i, position->dtype);
        pn_value *capacity = pn_constant(b, position->dtype, pn_integer(x->factors[i].capacity));
        digits[i] = pn_rem(b, position, is_to_padded ? size : capacity);
        position = pn_div(b, position, is_to_padded ? size : capacity);
        radices[i] = is_to_padded ? capacity : size;
    }
    for (int i = first; i < x->count; i++)
        position = pn_add(b, pn_mul(b, position, radices[i]), digits[i]);
    return position;
}

pn_value *pn_to_padded_position(pn_builder *b, const pn_padded *x, pn_value *position) {
    return change_radices(b, x, position, true);
}

pn_value *pn_to_true_position(pn_builder *b, const pn_padded *x, pn_value *position) {
    return change_radices(b, x, position, false);
}

// No update leaves every element as it is when it replaces one, so those repeat the first update.
pn_value *pn_scatter_own(pn_builder *b, pn_scatter combine, pn_value *base, int axis,
                         pn_value *indices, pn_value *updates, pn_value *is_own) {
    if (is_own && b->status == PN_OK) {
        indices = pn_select(b, is_own, indices, pn_slice(b, indices, 0, 0, 1));
        for (int later = axis + 1; later < base->rank; later++)
            is_own = pn_unsqueeze(b, is_own, is_own->rank);
        pn_value *neutral =
            combine == PN_SCATTER_REPLACE ? pn_slice(b, updates, axis, 0, 1)
            : combine == PN_SCATTER_ADD
                ? pn_literal(b, base, -0.0)
                : pn_constant(b, base->dtype, pn_fold_identity((pn_fold)combine, base->dtype));
        updates = pn_select(b, is_own, updates, neutral);
    }
    return pn_scatter_into(b, combine, base, axis, indices, updates);
}
