// Unification, in which an extent that meets a smaller one is split in two.
#include "passes/pad/dimensions.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/strides.h"
#include "passes/pad/axes.h"

enum { UNNUMBERED = -1 };

// Factors of one array, outermost first. There is room for a ratio of two dtypes' sizes too.
typedef struct product {
    int count, extents[PN_MOST_DIMENSIONS + 1];
} product;

static pn_extent_set *at(const pn_dimensions *d, int extent) { return &d->extents.items[extent]; }

// Extent zero has size one. It is also what a failure gives.
static int add_extent(pn_dimensions *d, int64_t size) {
    if (d->extents.count == INT32_MAX || pn_list_reserve(&d->extents, 1) != PN_OK) {
        d->status = PN_OUT_OF_MEMORY;
        return 0;
    }
    int extent = (int)d->extents.count++;
    *at(d, extent) = (pn_extent_set){size, extent, .dimension = UNNUMBERED};
    return extent;
}

static int root_of(const pn_dimensions *d, int extent) {
    while (at(d, extent)->parent != extent)
        extent = at(d, extent)->parent = at(d, at(d, extent)->parent)->parent;
    return extent;
}

static void add_dependence(pn_dimensions *d, const pn_value *node, int kind, int from, int to) {
    if (pn_list_reserve(&d->dependences, 1) != PN_OK)
        d->status = PN_OUT_OF_MEMORY;
    else
        d->dependences.items[d->dependences.count++] = (pn_dependence){kind, from, to, node->index};
}

static void append(const pn_dimensions *d, product *p, int extent) {
    const pn_extent_set *set = at(d, root_of(d, extent));
    if (set->outer) {
        append(d, p, set->outer);
        append(d, p, set->inner);
    } else if (set->size > 1) {
        p->extents[p->count++] = set->parent;
    }
}

static void list_run(const pn_dimensions *d, product *p, int first, int count) {
    p->count = 0;
    for (int i = 0; i < count; i++)
        append(d, p, first + i);
}

static void list_axes(const pn_dimensions *d, product *p, const pn_value *node) {
    list_run(d, p, pn_extent_at(d, node, 0), node->rank);
}

static void split(pn_dimensions *d, int extent, int64_t inner_size) {
    int outer = add_extent(d, at(d, extent)->size / inner_size), inner = add_extent(d, inner_size);
    if (d->status != PN_OK) return;
    at(d, extent)->outer = outer;
    at(d, extent)->inner = inner;
}

// The innermost extent, which may have been split since it was listed.
static int innermost(const pn_dimensions *d, product *p) {
    append(d, p, p->extents[--p->count]);
    return p->extents[p->count - 1];
}

// Where the factors do not line up, as in 2 * 3 and 3 * 2, they are left apart.
static void skip_mismatch(const pn_dimensions *d, product *x, product *y) {
    int64_t sizes[2] = {1, 1};
    do {
        product *smaller = sizes[0] <= sizes[1] ? x : y;
        sizes[smaller == y] *= at(d, innermost(d, smaller))->size;
        smaller->count--;
    } while (sizes[0] != sizes[1]);
}

// The two have the same number of elements, and are used up.
static void unify(pn_dimensions *d, product *x, product *y) {
    while (x->count > 0 && d->status == PN_OK) {
        int a = innermost(d, x), b = innermost(d, y);
        int64_t m = at(d, a)->size, n = at(d, b)->size;
        if (m == n) {
            at(d, (int)pn_greatest(a, b))->parent = (int)pn_least(a, b);
            x->count--;
            y->count--;
        } else if (pn_greatest(m, n) % pn_least(m, n) == 0) {
            split(d, m > n ? a : b, pn_least(m, n));
        } else {
            skip_mismatch(d, x, y);
        }
    }
}

static void unify_extents(pn_dimensions *d, int a, int b) {
    if (root_of(d, a) == root_of(d, b)) return;
    product x, y;
    list_run(d, &x, a, 1);
    list_run(d, &y, b, 1);
    unify(d, &x, &y);
}

// For two values that hold the same bytes.
static void unify_bytes(pn_dimensions *d, const pn_value *a, const pn_value *b) {
    const pn_value *wider = a->count < b->count ? a : b, *narrower = wider == a ? b : a;
    product x, y;
    list_axes(d, &x, wider);
    list_axes(d, &y, narrower);
    if (narrower->count > wider->count)
        append(d, &x, add_extent(d, narrower->count / wider->count));
    unify(d, &x, &y);
}

// Finds the extent of `base` in which a step of `stride` elements falls, and the step of that
// extent itself. -1 if the base is too small.
static int extent_holding(const pn_dimensions *d, const pn_value *base, int64_t stride,
                          int64_t *unit) {
    product p;
    list_axes(d, &p, base);
    for (*unit = 1; p.count > 0; *unit *= at(d, p.extents[--p.count])->size)
        if (stride / *unit < at(d, p.extents[p.count - 1])->size) return p.extents[p.count - 1];
    return -1;
}

static void cut_at(pn_dimensions *d, const pn_value *base, int64_t stride) {
    int64_t unit;
    int extent = extent_holding(d, base, stride, &unit);
    if (extent >= 0 && stride > unit && stride % unit == 0 &&
        at(d, extent)->size % (stride / unit) == 0)
        split(d, extent, stride / unit);
}

// An axis of a view is some whole extents of the base, and then perhaps a slice of others.
static void link_axis(pn_dimensions *d, const pn_value *node, int axis_extent, int64_t stride) {
    const pn_value *base = node->operands[0];
    int64_t unit, left = at(d, axis_extent)->size;
    int inner_first[PN_MOST_DIMENSIONS], count = 0;
    while (left > 1) {
        int extent = extent_holding(d, base, stride, &unit);
        if (extent < 0) return;
        int64_t size = at(d, extent)->size;
        if (stride != unit || left % size != 0 || node->argument / unit % size != 0) break;
        inner_first[count++] = extent;
        left /= size;
        stride *= size;
    }
    if (left > 1) inner_first[count++] = add_extent(d, left);
    for (int64_t step = stride; left > 1 && step <= stride * (left - 1);) {
        int extent = extent_holding(d, base, step, &unit);
        if (extent < 0) break;
        add_dependence(d, node, PN_SLICE_OF, extent, inner_first[count - 1]);
        step = unit * at(d, extent)->size;
    }
    product x, y = {0};
    list_run(d, &x, axis_extent, 1);
    while (count > 0)
        append(d, &y, inner_first[--count]);
    unify(d, &x, &y);
}

static void link_view(pn_dimensions *d, const pn_value *node, const pn_value *view) {
    const pn_value *base = node->operands[0];
    const int64_t *strides = node->attributes;
    int order[PN_MAX_RANK];
    pn_memory_order(view->rank, view->sizes, strides, order);
    int64_t reach = 0;
    for (int i = view->rank - 1; i >= 0; i--) {
        int64_t stride = strides[order[i]];
        if (stride > reach) cut_at(d, base, stride); // windows that overlap say nothing of the base
        reach += stride * (view->sizes[order[i]] - 1);
    }
    for (int axis = 0; axis < view->rank; axis++)
        if (strides[axis] > 0) link_axis(d, node, pn_extent_at(d, view, axis), strides[axis]);
}

int pn_extent_labelled(const pn_dimensions *d, const pn_value *node, int label) {
    for (int i = 0; i < node->operand_count && label != PN_NO_LABEL; i++)
        for (int axis = 0; axis < node->operands[i]->rank; axis++)
            if (pn_axis_rule_of(node, i, axis).label == label)
                return pn_extent_at(d, node->operands[i], axis);
    return -1;
}

static void link_labels(pn_dimensions *d, const pn_value *node, int place, const pn_value *x) {
    for (int axis = 0; axis < x->rank; axis++) {
        int first = pn_extent_labelled(d, node, pn_axis_rule_of(node, place, axis).label);
        if (first >= 0) unify_extents(d, first, pn_extent_at(d, x, axis));
    }
}

static void link_concatenation(pn_dimensions *d, const pn_value *node) {
    int axis = pn_axis_of(node);
    for (int i = 0; i < node->operand_count; i++) {
        pn_value *piece = node->operands[i];
        bool keeps_cache = i == 0 && node->is_output && pn_base_of(piece)->primitive == PN_INPUT;
        add_dependence(d, node, keeps_cache ? PN_GROWN_FROM : PN_COMPUTED_FROM,
                       pn_extent_at(d, piece, axis), pn_extent_at(d, node, axis));
    }
}

static void link_spatial_axes(pn_dimensions *d, const pn_value *node, int first) {
    for (int axis = first; axis < node->rank; axis++)
        add_dependence(d, node, PN_COMPUTED_FROM, pn_extent_at(d, node->operands[0], axis),
                       pn_extent_at(d, node, axis));
}

static void link_node(pn_dimensions *d, const pn_value *node) {
    if (node->earlier) unify_bytes(d, node, node->earlier);
    if (node->primitive == PN_RESULT) {
        link_labels(d, node->operands[0], pn_result_place(node->variant), node);
        return;
    }
    for (int i = 1; i < node->operand_count; i++)
        link_labels(d, node, i, node->operands[i]);
    link_labels(d, node, pn_result_place(0), node);
    if (node->primitive == PN_READ) link_view(d, node, node);
    if (node->primitive == PN_WRITE) link_view(d, node, node->operands[1]);
    if (node->primitive == PN_BITCAST) unify_bytes(d, node, node->operands[0]);
    if (node->primitive == PN_CONCATENATE) link_concatenation(d, node);
    if (node->primitive == PN_WINDOW) link_spatial_axes(d, node, 1);
    if (node->primitive == PN_CONVOLUTION && node->variant != PN_CONVOLVE_WEIGHT)
        link_spatial_axes(d, node, 2);
}

static void add_node(pn_dimensions *d, const pn_value *node, const pn_padding *padding) {
    int first = d->first_extents[node->index] = (int)d->extents.count;
    for (int axis = 0; axis < node->rank; axis++)
        add_extent(d, node->sizes[axis]);
    for (int i = 0; padding && i < padding->count; i++)
        add_extent(d, padding->factors[i].size);
    if (d->status != PN_OK) return;
    link_node(d, node);
    if (!padding || padding->count == 0) return;
    product axes, factors;
    list_axes(d, &axes, node);
    list_run(d, &factors, first + node->rank, padding->count);
    unify(d, &axes, &factors);
}

static void number_dimensions(pn_dimensions *d) {
    d->outline = pn_graph_outline(d->graph);
    for (int i = 0; i < d->graph->node_count; i++) {
        product p;
        list_axes(d, &p, d->graph->nodes[i]);
        d->outline = pn_hash_add(d->outline, (uint64_t)p.count);
        for (int j = 0; j < p.count; j++) {
            pn_extent_set *set = at(d, p.extents[j]);
            if (set->dimension == UNNUMBERED) d->sizes[set->dimension = d->count++] = set->size;
            d->outline = pn_hash_add(d->outline, (uint64_t)set->dimension);
        }
    }
}

pn_status pn_dimensions_find(pn_dimensions *d, const pn_graph *graph,
                             const pn_padding *const *paddings) {
    *d = (pn_dimensions){graph};
    d->first_extents = pn_arena_new(&d->arena, int, graph->node_count);
    if (!d->first_extents) return PN_OUT_OF_MEMORY;
    add_extent(d, 1);
    for (int i = 0; i < graph->node_count && d->status == PN_OK; i++) {
        const pn_value *node = graph->nodes[i];
        add_node(d, node, node->primitive == PN_INPUT ? *paddings++ : NULL);
    }
    if (d->status != PN_OK || !(d->sizes = pn_arena_new(&d->arena, int64_t, d->extents.count)))
        return PN_OUT_OF_MEMORY;
    number_dimensions(d);
    return PN_OK;
}

// A part that lined up with no axis has no number, and is left out.
int pn_dimensions_in(const pn_dimensions *d, int extent, int *dimensions) {
    product p;
    int count = 0;
    list_run(d, &p, extent, 1);
    for (int i = 0; i < p.count; i++)
        if (at(d, p.extents[i])->dimension != UNNUMBERED)
            dimensions[count++] = at(d, p.extents[i])->dimension;
    return count;
}

int pn_largest_dimension_in(const pn_dimensions *d, int extent) {
    int each[PN_MOST_DIMENSIONS], count = pn_dimensions_in(d, extent, each), largest = -1;
    for (int i = 0; i < count; i++)
        if (largest < 0 || d->sizes[each[i]] > d->sizes[largest]) largest = each[i];
    return largest;
}

void pn_dimensions_free(pn_dimensions *d) {
    free(d->extents.items);
    free(d->dependences.items);
    pn_arena_clear(&d->arena);
}
