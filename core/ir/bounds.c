// Interval arithmetic. A result that might wrap is taken to be anything that its dtype holds.
#include "ir/bounds.h"

#include <stdlib.h>

#include "base/integer.h"

static const pn_bounds unknown = {INT64_MIN, INT64_MAX};

static pn_bounds of_dtype(pn_dtype dtype) {
    if (dtype == PN_BOOL) return (pn_bounds){0, 1};
    if (pn_is_float(dtype) || pn_dtype_size(dtype) == 8) return unknown;
    int64_t count = (int64_t)1 << 8 * pn_dtype_size(dtype);
    int64_t least = pn_is_unsigned(dtype) ? 0 : -count / 2;
    return (pn_bounds){least, least + count - 1};
}

static pn_bounds exactly(int64_t number) { return (pn_bounds){number, number}; }

static pn_bounds either(pn_bounds x, pn_bounds y) {
    return (pn_bounds){pn_least(x.least, y.least), pn_greatest(x.most, y.most)};
}

// A sum, a difference or a product is at its extremes where its operands are.
static pn_bounds at_corners(pn_map_op op, pn_bounds x, pn_bounds y) {
    pn_bounds result = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t a = corner & 1 ? x.most : x.least, b = corner & 2 ? y.most : y.least, c;
        if (op == PN_ADD   ? __builtin_add_overflow(a, b, &c)
            : op == PN_SUB ? __builtin_sub_overflow(a, b, &c)
                           : __builtin_mul_overflow(a, b, &c))
            return unknown;
        result = either(result, exactly(c));
    }
    return result;
}

static pn_bounds negated(pn_bounds x) { return at_corners(PN_SUB, exactly(0), x); }

static pn_bounds overlap(pn_bounds x, pn_bounds y) {
    return (pn_bounds){pn_greatest(x.least, y.least), pn_least(x.most, y.most)};
}

static pn_bounds of_map(pn_map_op op, pn_bounds x, pn_bounds y) {
    pn_bounds towards_zero = either(x, exactly(0)), of_either_sign = either(x, negated(x));
    switch (op) {
    case PN_COPY: return x;
    case PN_NEG: return negated(x);
    case PN_ABS: return of_either_sign;
    case PN_NOT: return (pn_bounds){~x.most, ~x.least};
    case PN_ADD:
    case PN_SUB:
    case PN_MUL: return at_corners(op, x, y);
    case PN_DIV: return y.least >= 0 ? towards_zero : of_either_sign;
    case PN_REM: return overlap(towards_zero, either(y, negated(y)));
    case PN_MAX: return (pn_bounds){pn_greatest(x.least, y.least), pn_greatest(x.most, y.most)};
    case PN_MIN: return (pn_bounds){pn_least(x.least, y.least), pn_least(x.most, y.most)};
    case PN_AND:
        return overlap(x.least >= 0 ? towards_zero : unknown,
                       y.least >= 0 ? (pn_bounds){0, y.most} : unknown);
    case PN_SHIFT_RIGHT: return towards_zero;
    default: return unknown;
    }
}

// Of a fold of up to `count` elements.
static pn_bounds of_fold(pn_fold fold, pn_bounds x, int64_t count) {
    if (fold == PN_FOLD_SUM) return at_corners(PN_MUL, x, (pn_bounds){1, count});
    return fold == PN_FOLD_PRODUCT ? unknown : x;
}

static pn_bounds of_node(const pn_value *node, const pn_bounds *all) {
    if (node->primitive == PN_CONSTANT)
        return exactly(pn_number_decode(node->attributes, node->dtype).integer);
    if (node->primitive == PN_IOTA) return (pn_bounds){0, node->count - 1};
    if (node->operand_count == 0) return unknown;
    const pn_value *first = node->operands[0];
    pn_bounds x = all[first->index], last = all[node->operands[node->operand_count - 1]->index];
    switch (node->primitive) {
    case PN_MAP:
        if (node->variant == PN_SELECT) return either(all[node->operands[1]->index], last);
        return pn_is_comparison((pn_map_op)node->variant)
                   ? unknown
                   : of_map((pn_map_op)node->variant, x, last);
    case PN_CONVERT:
    case PN_READ:
    case PN_GATHER:
    case PN_CHECK: return x;
    case PN_WRITE:
    case PN_CONCATENATE:
        for (int i = 1; i < node->operand_count; i++)
            x = either(x, all[node->operands[i]->index]);
        return x;
    case PN_REDUCE: return of_fold((pn_fold)node->variant, x, first->count / node->count);
    case PN_SCAN: return of_fold((pn_fold)node->variant, x, node->sizes[pn_axis_of(node)]);
    case PN_SCATTER: return node->variant == PN_SCATTER_REPLACE ? either(x, last) : unknown;
    case PN_SORT:
    case PN_WINDOW: return (pn_bounds){0, first->count - 1};
    default: return unknown;
    }
}

pn_bounds *pn_find_bounds(const pn_graph *graph) {
    pn_bounds *all = calloc((size_t)graph->node_count + 1, sizeof *all);
    for (int i = 0; all && i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        pn_bounds whole = of_dtype(node->dtype);
        all[i] = pn_is_float(node->dtype) || node->dtype == PN_U64 ? whole : of_node(node, all);
        if (all[i].least < whole.least || all[i].most > whole.most) all[i] = whole;
    }
    return all;
}
