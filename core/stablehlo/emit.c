// The text of each operation.
#include "stablehlo/emit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"

hlo_term hlo_type(pn_dtype dtype, int rank, const int64_t *sizes) {
    hlo_term type = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        type.sizes[axis] = sizes[axis];
    return type;
}

static hlo_term retyped(hlo_term x, pn_dtype dtype) { return hlo_type(dtype, x.rank, x.sizes); }

int64_t hlo_count(hlo_term x) { return pn_product(x.sizes, x.rank); }

void hlo_put_type(pn_text *text, hlo_term x) {
    static const char *const names[] = {
        "i1",
        "ui8",
        "ui16",
        "ui32",
        "ui64",
        "i8",
        "i16",
        "i32",
        "i64",
        "f16",
        "bf16",
        "f32",
        "f64",
        [PN_F8_E4M3FN] = "f8E4M3FN",
        [PN_F8_E5M2] = "f8E5M2",
        [PN_C64] = "complex<f32>",
    };
    pn_put(text, "tensor<");
    for (int axis = 0; axis < x.rank; axis++)
        pn_put(text, "%" PRId64 "x", x.sizes[axis]);
    pn_put(text, "%s>", names[x.dtype]);
}

void hlo_put_types(pn_text *text, int count, const hlo_term *terms) {
    for (int i = 0; i < count; i++) {
        pn_put(text, "%s", i ? ", " : "");
        hlo_put_type(text, terms[i]);
    }
}

void hlo_begin(hlo_writer *w, const char *name, int count, const hlo_term *operands) {
    const char *dialect = strchr(name, '.') ? "" : "stablehlo.";
    pn_put(&w->body, "  %%%d = \"%s%s\"(", ++w->last_id, dialect, name);
    for (int i = 0; i < count; i++)
        pn_put(&w->body, "%s%%%d", i ? ", " : "", operands[i].id);
    pn_put(&w->body, ")");
    w->name = name;
    w->operand_count = count;
    w->operands = operands;
    w->after_operands = w->body.length;
}

void hlo_begin_several(hlo_writer *w, int result_count, const char *name, int count,
                       const hlo_term *operands) {
    for (int i = 1; i < result_count; i++)
        pn_put(&w->body, "  %%%d,", ++w->last_id);
    hlo_begin(w, name, count, operands);
}

void hlo_region(hlo_writer *w, const char *name, pn_dtype dtype) {
    pn_text number = {0};
    hlo_put_type(&number, hlo_type(dtype, 0, NULL));
    if (number.status != PN_OK) w->body.status = number.status;
    const char *type = number.status == PN_OK ? number.data : "";
    pn_put(&w->body, " ({\n  ^bb0(%%a: %s, %%b: %s):\n", type, type);
    if (name) pn_put(&w->body, "    %%c = stablehlo.%s %%a, %%b : %s\n", name, type);
    pn_put(&w->body, "    stablehlo.return %%%s : %s\n  })", name ? "c" : "b", type);
    pn_text_free(&number);
}

void hlo_array(hlo_writer *w, const char *prefix, int count, const int64_t *items) {
    pn_put(&w->body, "%s = array<i64%s", prefix, count ? ": " : "");
    pn_put_integers(&w->body, count, items);
    pn_put(&w->body, ">");
}

void hlo_padding(hlo_writer *w, const char *prefix, int count, const int64_t *low,
                 const int64_t *high) {
    pn_put(&w->body, "%s = dense<[", prefix);
    for (int i = 0; i < count; i++)
        pn_put(&w->body, "%s[%" PRId64 ", %" PRId64 "]", i ? ", " : "", low[i], high[i]);
    pn_put(&w->body, "]> : tensor<%dx2xi64>", count);
}

// Unless its writer knows better, an operation may pass on any operand but an index.
static unsigned origins_of(const hlo_writer *w, pn_dtype dtype) {
    unsigned origins = w->operand_count == 0 ? HLO_FROM_CONSTANT : w->operands[0].origins;
    for (int i = 1; i < w->operand_count; i++)
        if (w->operands[i].dtype == dtype) origins |= w->operands[i].origins;
    return origins;
}

void hlo_end_several(hlo_writer *w, int result_count, hlo_term *results) {
    pn_put(&w->body, " : (");
    hlo_put_types(&w->body, w->operand_count, w->operands);
    pn_put(&w->body, ") -> %s", result_count > 1 ? "(" : "");
    hlo_put_types(&w->body, result_count, results);
    pn_put(&w->body, "%s\n", result_count > 1 ? ")" : "");
    for (int i = 0; i < result_count; i++) {
        results[i].id = w->last_id - result_count + 1 + i;
        results[i].high = 0;
        results[i].origins = origins_of(w, results[i].dtype);
    }
    w->operands = NULL;
}

hlo_term hlo_end(hlo_writer *w, hlo_term type) {
    hlo_end_several(w, 1, &type);
    return type;
}

static hlo_term end_attributes(hlo_writer *w, hlo_term type) {
    pn_put(&w->body, "}");
    return hlo_end(w, type);
}

hlo_term hlo_low(hlo_term x) { return hlo_join(x, (hlo_term){0}); }

hlo_term hlo_high(hlo_writer *w, hlo_term x) {
    if (!x.high) return hlo_with_integer(w, "shift_right_arithmetic", x, 31);
    x.id = x.high;
    return hlo_low(x);
}

hlo_term hlo_join(hlo_term low, hlo_term high) {
    low.high = high.id;
    return low;
}

hlo_term hlo_end_move(hlo_writer *w, hlo_term type, int first, int count) {
    const hlo_term *given = w->operands;
    bool has_two_words = false;
    for (int i = first; i < first + count; i++)
        has_two_words |= given[i].high != 0;
    if (!has_two_words || w->body.status != PN_OK) return hlo_end(w, type);
    const char *name = w->name;
    int all = w->operand_count;
    pn_text attributes = {0};
    pn_put_bytes(&attributes, w->body.data + w->after_operands, w->body.length - w->after_operands);
    hlo_term result = hlo_end(w, type), *operands = calloc((size_t)all, sizeof *operands);
    if (operands && attributes.status == PN_OK) {
        for (int i = 0; i < all; i++)
            operands[i] = i >= first && i < first + count ? hlo_high(w, given[i]) : given[i];
        hlo_begin(w, name, all, operands);
        pn_put_bytes(&w->body, attributes.data, attributes.length);
        result = hlo_join(result, hlo_end(w, type));
    } else {
        w->body.status = pn_out_of_memory();
    }
    free(operands);
    pn_text_free(&attributes);
    return result;
}

// Ends the attributes of an operation that moves its first `count` operands.
static hlo_term end_move(hlo_writer *w, hlo_term type, int count) {
    pn_put(&w->body, "}");
    return hlo_end_move(w, type, 0, count);
}

static hlo_term plain(hlo_writer *w, const char *name, int count, const hlo_term *operands,
                      hlo_term type) {
    hlo_begin(w, name, count, operands);
    return hlo_end(w, type);
}

hlo_term hlo_constant(hlo_writer *w, pn_dtype dtype, pn_number number) {
    hlo_term type = hlo_type(dtype, 0, NULL);
    int64_t word = pn_number_encode(number, dtype);
    hlo_begin(w, "constant", 0, NULL);
    if (pn_is_float(dtype)) // as bits, which is exact and spells infinity too
        pn_put(&w->body, " {value = dense<0x%0*" PRIX64 "> : ", 2 * (int)pn_dtype_size(dtype),
               (uint64_t)word);
    else if (dtype == PN_BOOL)
        pn_put(&w->body, " {value = dense<%s> : ", word ? "true" : "false");
    else if (pn_is_unsigned(dtype))
        pn_put(&w->body, " {value = dense<%" PRIu64 "> : ", (uint64_t)word);
    else
        pn_put(&w->body, " {value = dense<%" PRId64 "> : ", pn_number_decode(&word, dtype).integer);
    hlo_put_type(&w->body, type);
    return end_attributes(w, type);
}

hlo_term hlo_integer(hlo_writer *w, hlo_term like, int64_t integer) {
    return hlo_constant(w, like.dtype, pn_integer(integer));
}

hlo_term hlo_iota(hlo_writer *w, hlo_term type, int axis) {
    hlo_begin(w, "iota", 0, NULL);
    pn_put(&w->body, " {iota_dimension = %d : i64", axis);
    return end_attributes(w, type);
}

// Gives the operands of rank 0 the shape of the others.
static void match_shapes(hlo_writer *w, int count, hlo_term *operands) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count && operands[i].rank == 0; j++)
            if (operands[j].rank > 0)
                operands[i] = hlo_broadcast(w, operands[i], operands[j], NULL);
}

hlo_term hlo_unary(hlo_writer *w, const char *name, hlo_term x) { return plain(w, name, 1, &x, x); }

hlo_term hlo_binary(hlo_writer *w, const char *name, hlo_term x, hlo_term y) {
    hlo_term operands[] = {x, y};
    match_shapes(w, 2, operands);
    return plain(w, name, 2, operands, operands[0]);
}

hlo_term hlo_with_integer(hlo_writer *w, const char *name, hlo_term x, int64_t integer) {
    return hlo_binary(w, name, x, hlo_integer(w, x, integer));
}

hlo_term hlo_compare(hlo_writer *w, const char *direction, hlo_term x, hlo_term y) {
    hlo_term operands[] = {x, y};
    match_shapes(w, 2, operands);
    hlo_begin(w, "compare", 2, operands);
    pn_put(&w->body, " {comparison_direction = #stablehlo<comparison_direction %s>", direction);
    // Left to infer this, XLA folds a comparison of integer constants as if they were unsigned.
    bool is_unsigned = pn_is_unsigned(x.dtype) || x.dtype == PN_BOOL;
    pn_put(&w->body, ", compare_type = #stablehlo<comparison_type %s>",
           pn_is_float(x.dtype) ? "FLOAT"
           : is_unsigned        ? "UNSIGNED"
                                : "SIGNED");
    return end_attributes(w, retyped(operands[0], PN_BOOL));
}

hlo_term hlo_select(hlo_writer *w, hlo_term condition, hlo_term x, hlo_term y) {
    hlo_term operands[] = {condition, x, y};
    match_shapes(w, 3, operands);
    hlo_begin(w, "select", 3, operands);
    return hlo_end_move(w, operands[1], 1, 2);
}

hlo_term hlo_convert(hlo_writer *w, hlo_term x, pn_dtype dtype) {
    return x.dtype == dtype ? x : plain(w, "convert", 1, &x, retyped(x, dtype));
}

hlo_term hlo_bitcast(hlo_writer *w, hlo_term x, pn_dtype dtype) {
    if (x.dtype == dtype) return x;
    hlo_term type = retyped(x, dtype);
    int64_t from = pn_dtype_size(x.dtype), to = pn_dtype_size(dtype);
    if (from > to) type.sizes[type.rank++] = from / to;
    if (from < to) type.rank--;
    return plain(w, "bitcast_convert", 1, &x, type);
}

static bool has_shape(hlo_term x, int rank, const int64_t *sizes) {
    return x.rank == rank && (rank == 0 || !memcmp(x.sizes, sizes, (size_t)rank * sizeof *sizes));
}

hlo_term hlo_reshape(hlo_writer *w, hlo_term x, int rank, const int64_t *sizes) {
    if (has_shape(x, rank, sizes)) return x;
    hlo_begin(w, "reshape", 1, &x);
    return hlo_end_move(w, hlo_type(x.dtype, rank, sizes), 0, 1);
}

hlo_term hlo_flatten(hlo_writer *w, hlo_term x) {
    return hlo_reshape(w, x, 1, &(int64_t){hlo_count(x)});
}

hlo_term hlo_broadcast(hlo_writer *w, hlo_term x, hlo_term like, const int64_t *axes) {
    if (hlo_count(x) == hlo_count(like)) return hlo_reshape(w, x, like.rank, like.sizes);
    hlo_begin(w, "broadcast_in_dim", 1, &x);
    hlo_array(w, " {broadcast_dimensions", x.rank, axes);
    return end_move(w, retyped(like, x.dtype), 1);
}

hlo_term hlo_transpose(hlo_writer *w, hlo_term x, const int64_t *order) {
    hlo_term type = x;
    bool moves = false;
    for (int axis = 0; axis < x.rank; axis++) {
        type.sizes[axis] = x.sizes[order[axis]];
        moves |= order[axis] != axis;
    }
    if (!moves) return x;
    hlo_begin(w, "transpose", 1, &x);
    hlo_array(w, " {permutation", x.rank, order);
    return end_move(w, type, 1);
}

hlo_term hlo_slice(hlo_writer *w, hlo_term x, int axis, int64_t start, int64_t count,
                   int64_t step) {
    if (count == x.sizes[axis]) return x;
    int64_t starts[HLO_MAX_RANK] = {0}, steps[HLO_MAX_RANK];
    hlo_term limits = x, type = x;
    for (int i = 0; i < x.rank; i++)
        steps[i] = i == axis ? step : 1;
    starts[axis] = start;
    limits.sizes[axis] = start + (count - 1) * step + 1;
    type.sizes[axis] = count;
    hlo_begin(w, "slice", 1, &x);
    hlo_array(w, " {start_indices", x.rank, starts);
    hlo_array(w, ", limit_indices", x.rank, limits.sizes);
    hlo_array(w, ", strides", x.rank, steps);
    return end_move(w, type, 1);
}

hlo_term hlo_dynamic_slice(hlo_writer *w, hlo_term x, const hlo_term *starts,
                           const int64_t *sizes) {
    hlo_term operands[1 + HLO_MAX_RANK] = {x};
    memcpy(operands + 1, starts, (size_t)x.rank * sizeof *starts);
    hlo_begin(w, "dynamic_slice", 1 + x.rank, operands);
    hlo_array(w, " {slice_sizes", x.rank, sizes);
    return end_move(w, hlo_type(x.dtype, x.rank, sizes), 1);
}

hlo_term hlo_dynamic_update(hlo_writer *w, hlo_term x, hlo_term update, const hlo_term *starts) {
    hlo_term operands[2 + HLO_MAX_RANK] = {x, update};
    memcpy(operands + 2, starts, (size_t)x.rank * sizeof *starts);
    hlo_begin(w, "dynamic_update_slice", 2 + x.rank, operands);
    return hlo_end_move(w, x, 0, 2);
}

hlo_term hlo_pad(hlo_writer *w, hlo_term x, hlo_term filler, int axis, int64_t low, int64_t high,
                 int64_t between) {
    if (low == 0 && high == 0 && between == 0) return x;
    const char *names[] = {" {edge_padding_low", ", edge_padding_high", ", interior_padding"};
    int64_t amounts[] = {low, high, between}, padding[HLO_MAX_RANK] = {0};
    hlo_term operands[] = {x, filler};
    hlo_begin(w, "pad", 2, operands);
    for (int i = 0; i < 3; i++) {
        padding[axis] = amounts[i];
        hlo_array(w, names[i], x.rank, padding);
    }
    x.sizes[axis] += low + high + (x.sizes[axis] - 1) * between;
    return end_move(w, x, 2);
}

hlo_term hlo_concatenate(hlo_writer *w, int count, const hlo_term *pieces, int axis) {
    hlo_term type = pieces[0];
    for (int i = 1; i < count; i++)
        type.sizes[axis] += pieces[i].sizes[axis];
    hlo_begin(w, "concatenate", count, pieces);
    pn_put(&w->body, " {dimension = %d : i64", axis);
    return end_move(w, type, count);
}

hlo_term hlo_stack(hlo_writer *w, int count, hlo_term *pieces) {
    hlo_term shape = pieces[0];
    shape.sizes[shape.rank] = 1;
    for (int i = 0; i < count; i++)
        pieces[i] = hlo_reshape(w, pieces[i], shape.rank + 1, shape.sizes);
    return hlo_concatenate(w, count, pieces, shape.rank);
}

const char *hlo_fold_name(pn_fold fold) {
    static const char *const names[PN_FOLD_COUNT] = {"add", "multiply", "maximum", "minimum"};
    return names[fold];
}

hlo_term hlo_reduce(hlo_writer *w, pn_fold fold, hlo_term x, pn_axes axes) {
    hlo_term operands[] = {x, hlo_constant(w, x.dtype, pn_fold_identity(fold, x.dtype))};
    hlo_term type = hlo_type(x.dtype, 0, NULL);
    int64_t folded[HLO_MAX_RANK] = {0};
    for (int axis = 0; axis < x.rank; axis++)
        if (axis >= axes.first && axis < axes.first + axes.count)
            folded[axis - axes.first] = axis;
        else
            type.sizes[type.rank++] = x.sizes[axis];
    hlo_begin(w, "reduce", 2, operands);
    hlo_region(w, hlo_fold_name(fold), x.dtype);
    hlo_array(w, " {dimensions", (int)axes.count, folded);
    hlo_term result = end_attributes(w, type);
    result.origins = x.origins & HLO_FROM_CONSTANT;
    return result;
}

static void put_other_axes(hlo_writer *w, int rank, int axis) {
    for (int i = 0, written = 0; i < rank; i++)
        if (i != axis) pn_put(&w->body, "%s%d", written++ ? ", " : "", i);
}

hlo_term hlo_gather(hlo_writer *w, hlo_term x, int axis, hlo_term indices) {
    hlo_term operands[] = {x, indices};
    hlo_begin(w, "gather", 2, operands);
    pn_put(&w->body, " {dimension_numbers = #stablehlo.gather<offset_dims = [");
    put_other_axes(w, x.rank, axis);
    pn_put(&w->body,
           "], collapsed_slice_dims = [%d], start_index_map = [%d], index_vector_dim = 1>", axis,
           axis);
    x.sizes[axis] = 1;
    hlo_array(w, ", slice_sizes", x.rank, x.sizes);
    x.sizes[axis] = indices.sizes[0];
    return end_move(w, x, 1);
}

hlo_term hlo_scatter(hlo_writer *w, pn_scatter combine, hlo_term base, int axis, hlo_term indices,
                     hlo_term updates) {
    if (base.high || updates.high) {
        hlo_term low = hlo_scatter(w, combine, hlo_low(base), axis, indices, hlo_low(updates));
        base = hlo_high(w, base);
        return hlo_join(low, hlo_scatter(w, combine, base, axis, indices, hlo_high(w, updates)));
    }
    hlo_term operands[] = {base, indices, updates};
    hlo_begin(w, "scatter", 3, operands);
    hlo_region(w, combine == PN_SCATTER_REPLACE ? NULL : hlo_fold_name((pn_fold)combine),
               base.dtype);
    pn_put(&w->body, " {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [");
    put_other_axes(w, base.rank, axis);
    pn_put(&w->body,
           "], inserted_window_dims = [%d], scatter_dims_to_operand_dims = [%d], "
           "index_vector_dim = 1>",
           axis, axis);
    hlo_term result = end_attributes(w, base);
    if (combine == PN_SCATTER_ADD) result.origins |= HLO_FROM_SCATTER;
    return result;
}
