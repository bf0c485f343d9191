// Each node is recorded again, in the shape that its dimensions give it. An operand that lies
// otherwise than its user needs is moved first, so no choice of padding can make a result wrong.
#include "passes/pad/pad.h"

#include <stdlib.h>

#include "base/status.h"
#include "passes/pad/axes.h"
#include "passes/pad/rules.h"
#include "passes/pad/views.h"
#include "passes/rewrite.h"

typedef struct padder {
    const pn_dimensions *d;
    const pn_factor *chosen;
    pn_padded_graph *padded;
    pn_builder builder;
    pn_padded *images;   // of each node
    pn_value **recorded; // what each node's rule gave, before it was moved to the node's shape
    pn_value **scalars;  // the size of each dimension, once it is needed
    pn_value **inputs;
    pn_padded *operands; // room for any node's
    pn_value **values;
    bool lacks_rule; // for the node that is being recorded
} padder;

// Shapes

static void append_axis(padder *p, pn_padded *shape, int axis, int extent, pn_axis_form form) {
    int each[PN_MOST_DIMENSIONS], count = pn_dimensions_in(p->d, extent, each);
    pn_factor whole = pn_exact_factor(1);
    for (int i = 0; i < count; i++) {
        pn_factor factor = p->chosen[each[i]];
        if (form == PN_ANYWHERE || (form == PN_AT_THE_END && count == 1)) {
            pn_append_factor(&p->builder, shape, axis, factor, &p->scalars[each[i]]);
            continue;
        }
        p->lacks_rule |= form == PN_NOWHERE && factor.fit != PN_EXACT;
        whole.size *= factor.size;
        whole.capacity *= form == PN_NOWHERE ? factor.size : factor.capacity;
        if (form != PN_NOWHERE && factor.fit != PN_EXACT) whole.fit = factor.fit;
    }
    pn_append_factor(&p->builder, shape, axis, whole, NULL);
}

static pn_padded own_shape(padder *p, const pn_value *x) {
    pn_padded shape = {.rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++)
        append_axis(p, &shape, axis, pn_extent_at(p->d, x, axis), PN_ANYWHERE);
    return shape;
}

// In which `node` takes or gives x.
static pn_padded shape_in_place(padder *p, const pn_value *node, int place, const pn_value *x) {
    pn_padded shape = {.rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        pn_axis_rule rule = pn_axis_rule_of(node, place, axis);
        int extent = pn_extent_labelled(p->d, node, rule.label);
        append_axis(p, &shape, axis, extent < 0 ? pn_extent_at(p->d, x, axis) : extent, rule.form);
    }
    return shape;
}

static bool fits_in_memory(const pn_dimensions *d, const pn_factor *chosen, const pn_value *x) {
    double count = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        int each[PN_MOST_DIMENSIONS];
        for (int i = pn_dimensions_in(d, pn_extent_at(d, x, axis), each); i-- > 0;)
            count *= (double)chosen[each[i]].capacity;
    }
    return count < 0x1p48;
}

// Inputs

static int count_padded(const pn_padding *padding, bool *grows) {
    int count = 0;
    for (int i = 0; i < padding->count; i++) {
        count += padding->factors[i].fit != PN_EXACT;
        *grows |= padding->factors[i].fit == PN_GROWING && !padding->factors[i].is_guess;
    }
    return count;
}

// A buffer whose padding differs is moved by the program itself, which is quicker. But a changing
// size that is exact there would be part of the program, and a cache would need a program for the
// one step in which it outgrows its bucket.
static bool is_moved_inside(const pn_padding *given, const pn_padding *wanted) {
    bool grows = false;
    int count = count_padded(given, &grows), wanted_count = count_padded(wanted, &(bool){false});
    return count > wanted_count || (count == wanted_count && !grows);
}

// The shape of an input, with each of a buffer's factors in the axes that it lies in.
static pn_padded shape_of_buffer(padder *p, const pn_value *input, const pn_padding *padding) {
    pn_padded shape = {.rank = input->rank};
    int axis = -1;
    int64_t left = 1;
    for (int i = 0; i < padding->count; i++)
        for (pn_factor rest = padding->factors[i]; rest.size > 1;) {
            while (left == 1)
                left = input->sizes[++axis];
            pn_factor part =
                rest.fit == PN_EXACT ? pn_exact_factor(pn_least(rest.size, left)) : rest;
            pn_append_factor(&p->builder, &shape, axis, part, NULL);
            left /= part.size;
            rest = pn_exact_factor(rest.size / part.size);
        }
    return shape;
}

static void add_input(padder *p, const pn_value *node, int number, const pn_padding *given) {
    pn_builder *b = &p->builder;
    pn_padded *image = &p->images[node->index], buffer = *image = own_shape(p, node);
    pn_padding *padding = &p->padded->paddings[number];
    *padding = pn_padding_of(image);
    pn_padded lying = shape_of_buffer(p, node, given);
    if (given->count > 0 &&
        (pn_lie_alike(&lying, 1, image, 1) || is_moved_inside(given, padding))) {
        buffer = lying;
        *padding = *given;
    }
    int64_t sizes[PN_MAX_RANK];
    pn_capacities(&buffer, sizes);
    buffer.value = p->inputs[number] =
        pn_parameter_like(b, &(pn_value){.dtype = node->dtype, .rank = node->rank, .sizes = sizes});
    if (b->status != PN_OK) return;
    buffer.value->source = node->index;
    buffer.value->is_donated = node->is_donated;
    buffer.value->is_padded = padding->count > 0;
    image->value = pn_repadded(b, &buffer, image);
    if (image->value->primitive == PN_READ) image->value = pn_copy(b, image->value);
}

// Nodes

// Any other constant may follow from a size, as the divisor of a mean does.
static bool is_common(const pn_value *constant) {
    double size = fabs(pn_number_real(pn_number_decode(constant->attributes, constant->dtype)));
    return size == 0 || size == 1 || !isfinite(size);
}

static pn_value *record_constant(pn_builder *b, const pn_value *node) {
    if (is_common(node)) return pn_record(b, node);
    return pn_record(b, &(pn_value){PN_SCALAR, .dtype = node->dtype,
                                    .argument = *(const int64_t *)node->attributes});
}

static pn_padded record_result(padder *p, const pn_value *node) {
    const pn_value *first = node->operands[0];
    pn_padded result = shape_in_place(p, first, pn_result_place(node->variant), node);
    int64_t sizes[PN_MAX_RANK];
    pn_capacities(&result, sizes);
    pn_value description = *node;
    description.sizes = sizes;
    description.operands = &p->recorded[first->index];
    result.value = pn_record(&p->builder, &description);
    return result;
}

static pn_padded record_by_rule(padder *p, const pn_value *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const pn_value *x = node->operands[i];
        p->operands[i] = shape_in_place(p, node, i, x);
        p->operands[i].value = pn_repadded(&p->builder, &p->images[x->index], &p->operands[i]);
    }
    pn_padded result = shape_in_place(p, node, pn_result_place(0), node);
    p->padded->ruleless_nodes += p->lacks_rule;
    result.value = pn_placeholder();
    if (p->builder.status == PN_OK)
        pn_apply_rule(&p->builder, node, p->operands, p->values, &result);
    return result;
}

// If an update fails, it gets these bytes.
static pn_value *earlier_for(padder *p, const pn_value *node, const pn_padded *shape) {
    if (!node->earlier) return NULL;
    const pn_padded *x = &p->images[node->earlier->index];
    if (pn_lie_alike(x, pn_dtype_size(node->earlier->dtype), shape, pn_dtype_size(node->dtype)))
        return x->value;
    return pn_copy(&p->builder, pn_reinterpreted(&p->builder, x, node->dtype, shape));
}

static void add_node(padder *p, const pn_value *node) {
    pn_builder *b = &p->builder;
    pn_padded *image = &p->images[node->index];
    *image = own_shape(p, node);
    if (node->primitive == PN_CONSTANT) {
        image->value = record_constant(b, node);
        return;
    }
    pn_value *earlier = earlier_for(p, node, image);
    uint64_t before = b->last_serial;
    pn_padded result =
        node->primitive == PN_RESULT ? record_result(p, node) : record_by_rule(p, node);
    p->recorded[node->index] = result.value;
    pn_value *x = image->value = pn_repadded(b, &result, image);
    if (pn_is_computed(node) && (!pn_is_computed(x) || pn_live(x)->serial <= before))
        x = image->value = pn_copy(b, x);
    if (b->status != PN_OK || !pn_is_computed(node)) return;
    pn_take_role(b, x, node, earlier, node->is_output);
    if (!pn_has_padding(image, PN_ALL_AXES)) return;
    p->padded->true_elements += (double)node->count;
    p->padded->wasted_elements += (double)(x->count - node->count);
}

static void note_sources(padder *p, const pn_value *node, const pn_live_value *before) {
    bool passes_argument = node->primitive == PN_SCALAR || node->primitive == PN_CHECK;
    bool is_padded = pn_has_padding(&p->images[node->index], PN_ALL_AXES);
    for (int i = 0; i < node->operand_count; i++)
        is_padded |= pn_has_padding(&p->images[node->operands[i]->index], PN_ALL_AXES);
    for (pn_live_value *made = p->builder.last; made != before; made = made->previous) {
        made->value.source = node->index;
        made->value.keeps_argument = !passes_argument || made->value.primitive != node->primitive;
        made->value.is_padded = is_padded && !p->lacks_rule;
    }
}

static pn_status record_graph(padder *p, const pn_padding *const *paddings) {
    const pn_graph *graph = p->d->graph;
    pn_builder *b = &p->builder;
    pn_padding *next_output = p->padded->paddings + graph->input_count;
    for (int i = 0, input = 0; i < graph->node_count && b->status == PN_OK; i++) {
        const pn_value *node = graph->nodes[i];
        const pn_live_value *before = b->last;
        b->origin = node->origin;
        p->lacks_rule = false;
        if (!fits_in_memory(p->d, p->chosen, node)) return pn_fail(PN_REFUSED, "too much padding");
        if (node->primitive == PN_INPUT) {
            add_input(p, node, input, paddings[input]);
            input++;
        } else {
            add_node(p, node);
        }
        note_sources(p, node, before);
        if (node->is_output) *next_output++ = pn_padding_of(&p->images[i]);
    }
    PN_TRY(pn_builder_make_graph(b, graph->input_count, p->inputs, &p->padded->graph));
    p->padded->graph->is_deterministic = graph->is_deterministic;
    return PN_OK;
}

pn_status pn_pad(const pn_dimensions *d, const pn_factor *chosen, const pn_padding *const *paddings,
                 pn_padded_graph *padded) {
    const pn_graph *graph = d->graph;
    int64_t most_operands = 0;
    for (int i = 0; i < graph->node_count; i++)
        most_operands = pn_greatest(most_operands, graph->nodes[i]->operand_count);
    size_t buffer_count = (size_t)graph->input_count + (size_t)graph->output_count;
    *padded = (pn_padded_graph){.paddings = calloc(buffer_count + 1, sizeof(pn_padding))};
    pn_arena arena = {0};
    padder p = {.d = d,
                .chosen = chosen,
                .padded = padded,
                .builder = pn_builder_for_pass(),
                .images = pn_arena_new(&arena, pn_padded, graph->node_count),
                .recorded = pn_arena_new(&arena, pn_value *, graph->node_count),
                .scalars = pn_arena_new(&arena, pn_value *, d->count),
                .inputs = pn_arena_new(&arena, pn_value *, graph->input_count),
                .operands = pn_arena_new(&arena, pn_padded, most_operands),
                .values = pn_arena_new(&arena, pn_value *, most_operands + 1)};
    pn_status status = padded->paddings && p.images && p.recorded && p.scalars && p.inputs &&
                               p.operands && p.values
                           ? record_graph(&p, paddings)
                           : pn_out_of_memory();
    pn_builder_close(&p.builder);
    pn_arena_clear(&arena);
    return status;
}

void pn_padded_graph_free(pn_padded_graph *padded) {
    pn_graph_release(padded->graph);
    free(padded->paddings);
    *padded = (pn_padded_graph){0};
}
