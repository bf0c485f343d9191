// Pooling, and the scans that do not round, which are both windowed reductions.
#include "stablehlo/translate.h"

#include <math.h>

#include "base/integer.h"

typedef struct windows {
    int64_t sizes[HLO_MAX_RANK], strides[HLO_MAX_RANK], dilations[HLO_MAX_RANK];
    int64_t low[HLO_MAX_RANK], high[HLO_MAX_RANK];
} windows;

static windows single_elements(void) {
    windows v = {0};
    for (int axis = 0; axis < HLO_MAX_RANK; axis++)
        v.sizes[axis] = v.strides[axis] = v.dilations[axis] = 1;
    return v;
}

static hlo_term reduce_windows(hlo_writer *w, pn_fold fold, hlo_term x, const windows *v) {
    hlo_term operands[] = {x, hlo_constant(w, x.dtype, pn_fold_identity(fold, x.dtype))};
    hlo_begin(w, "reduce_window", 2, operands);
    hlo_region(w, hlo_fold_name(fold), x.dtype);
    hlo_array(w, " {window_dimensions", x.rank, v->sizes);
    hlo_array(w, ", window_strides", x.rank, v->strides);
    hlo_array(w, ", window_dilations", x.rank, v->dilations);
    hlo_padding(w, ", padding", x.rank, v->low, v->high);
    pn_put(&w->body, "}");
    for (int i = 0; i < x.rank; i++) {
        int64_t reach = (v->sizes[i] - 1) * v->dilations[i] + 1;
        x.sizes[i] = (v->low[i] + x.sizes[i] + v->high[i] - reach) / v->strides[i] + 1;
    }
    return hlo_end(w, x);
}

hlo_term hlo_translate_scan(hlo_writer *w, const pn_value *node) {
    int64_t axis = pn_axis_of(node);
    pn_fold fold = (pn_fold)node->variant;
    if (pn_is_float(node->dtype) && (fold == PN_FOLD_SUM || fold == PN_FOLD_PRODUCT))
        return hlo_ordered_scan(w, fold, hlo_operand(w, node, 0), (int)axis);
    windows v = single_elements();
    v.sizes[axis] = node->sizes[axis];
    v.low[axis] = node->sizes[axis] - 1;
    return reduce_windows(w, fold, hlo_operand(w, node, 0), &v);
}

// The best element so far, and where it is; padding is at position -1.
typedef struct candidate {
    hlo_term value, position;
} candidate;

// A NaN beats anything but a later NaN. Of equal numbers the first wins, and padding never does.
static candidate better(hlo_writer *w, candidate best, candidate next) {
    hlo_term zero = hlo_integer(w, best.position, 0);
    hlo_term is_nan = hlo_compare(w, "NE", next.value, next.value);
    hlo_term wins = hlo_binary(w, "or", is_nan, hlo_compare(w, "GT", next.value, best.value));
    wins = hlo_binary(w, "or", wins, hlo_compare(w, "LT", best.position, zero));
    best.value = hlo_select(w, wins, next.value, best.value);
    best.position = hlo_select(w, wins, next.position, best.position);
    return best;
}

// One axis at a time, from the innermost, which keeps the order of ties. Some compilers cannot
// reduce values and positions together, so each tap is a slice.
static hlo_term locate_maxima(hlo_writer *w, const pn_value *node, hlo_term x, const windows *v) {
    hlo_term images =
        hlo_type(hlo_index_dtype(x), 2, (int64_t[]){x.sizes[0], hlo_count(x) / x.sizes[0]});
    candidate best = {x, hlo_reshape(w, hlo_iota(w, images, 1), x.rank, x.sizes)};
    hlo_term lowest = hlo_constant(w, x.dtype, pn_real(-INFINITY));
    hlo_term nowhere = hlo_integer(w, images, -1);
    for (int axis = x.rank - 1; axis > 0; axis--) {
        candidate padded, next;
        padded.value = hlo_pad(w, best.value, lowest, axis, v->low[axis], v->high[axis], 0);
        padded.position = hlo_pad(w, best.position, nowhere, axis, v->low[axis], v->high[axis], 0);
        for (int64_t tap = 0; tap < v->sizes[axis]; tap++) {
            int64_t start = tap * v->dilations[axis], count = node->sizes[axis];
            next.value = hlo_slice(w, padded.value, axis, start, count, v->strides[axis]);
            next.position = hlo_slice(w, padded.position, axis, start, count, v->strides[axis]);
            best = tap == 0 ? next : better(w, best, next);
        }
    }
    return hlo_convert(w, hlo_with_integer(w, "maximum", best.position, 0),
                       hlo_computed_dtype(w, PN_I64));
}

// Folds the taps along each dilated axis as slices, and leaves a window of one tap there.
static hlo_term fold_dilated_axes(hlo_writer *w, const pn_value *node, pn_fold fold, hlo_term x,
                                  windows *v) {
    for (int axis = 1; axis < x.rank; axis++) {
        if (v->dilations[axis] == 1) continue;
        hlo_term identity = hlo_constant(w, x.dtype, pn_fold_identity(fold, x.dtype));
        hlo_term padded = hlo_pad(w, x, identity, axis, v->low[axis], v->high[axis], 0);
        for (int64_t tap = 0; tap < v->sizes[axis]; tap++) {
            hlo_term next = hlo_slice(w, padded, axis, tap * v->dilations[axis], node->sizes[axis],
                                      v->strides[axis]);
            x = tap == 0 ? next : hlo_binary(w, hlo_fold_name(fold), x, next);
        }
        v->sizes[axis] = v->strides[axis] = v->dilations[axis] = 1;
        v->low[axis] = v->high[axis] = 0;
    }
    return x;
}

hlo_term hlo_translate_window(hlo_writer *w, const pn_value *node) {
    const pn_window *window = node->attributes;
    hlo_term x = hlo_operand(w, node, 0);
    windows v = single_elements();
    for (int axis = 1; axis < node->rank; axis++) {
        v.sizes[axis] = window->sizes[axis - 1];
        v.strides[axis] = window->strides[axis - 1];
        v.dilations[axis] = window->dilations[axis - 1];
        v.low[axis] = window->padding[axis - 1];
        int64_t reach =
            (node->sizes[axis] - 1) * v.strides[axis] + (v.sizes[axis] - 1) * v.dilations[axis] + 1;
        v.high[axis] = pn_greatest(reach - v.low[axis] - x.sizes[axis], 0);
    }
    if (node->variant == PN_POOL_ARGMAX) return locate_maxima(w, node, x, &v);
    pn_fold fold = node->variant == PN_POOL_SUM ? PN_FOLD_SUM : PN_FOLD_MAX;
    if (w->dialect->lacks_dilated_windows) x = fold_dilated_axes(w, node, fold, x, &v);
    x = reduce_windows(w, fold, x, &v);
    for (int axis = 1; axis < node->rank; axis++)
        x = hlo_slice(w, x, axis, 0, node->sizes[axis], 1);
    return x;
}
