// A compiler takes as long for each layer of a model as for the first. Cut into equal pieces, the
// layers are one program, which is compiled once and run for each. Likewise, work of fixed sizes is
// cut from padded work, so that it is not compiled again for each bucket.
#include <stdlib.h>

#include "base/hash.h"
#include "base/status.h"
#include "ir/work.h"
#include "passes/ordering.h"
#include "passes/passes.h"
#include "passes/periods.h"
#include "passes/rewrite.h"

enum {
    // Each piece costs a launch. So a repeat is cut only if that spares two compiles, and one of
    // very many periods has several in each piece.
    FEWEST_COPIES = 3,
    MOST_COPIES = 96,
    LONGEST_PIECE = 2048, // compile time grows faster than a graph does
};

typedef struct usage {
    int first_piece, last_piece; // that need a node, other than its own; or zero
    int piece;                   // that has `image`
    pn_value *image;
} usage;

typedef struct partition {
    const pn_graph *graph;
    int shortest;
    pn_arena arena;
    pn_ordering order;
    pn_periods periods;
    bool *starts_piece; // for each position
    int *pieces;        // likewise. They count from 1
    usage *usages;      // for each node
    pn_value **operands;
} partition;

// Choosing the cuts

// The first layer's input may be the graph's, and the next one's computed, so that must not count.
static uint64_t token_of(const pn_value *node) {
    uint64_t token = pn_node_hash(node);
    for (int i = 0; i < node->operand_count; i++) {
        const pn_value *x = node->operands[i];
        bool is_array = pn_is_computed(x) || x->primitive == PN_INPUT;
        token = pn_hash_add(token, is_array ? (uint64_t)pn_bytes_of(x) : pn_node_hash(x));
    }
    return token;
}

static bool can_cut_before(const partition *p, int position) {
    return position == p->order.count || p->order.nodes[position]->primitive != PN_RESULT;
}

// Adds to costs[i] the bytes that a cut before position `start` + i would force into memory.
static void weigh_cuts(const partition *p, int start, int period, double *costs) {
    for (int user = start; user < pn_least(start + 2 * period, p->order.count); user++)
        for (int i = 0; i < pn_need_count(p->order.nodes[user]); i++) {
            const pn_value *x = pn_need(p->order.nodes[user], i);
            int made = p->order.positions[x->index];
            if (made < 0 || x->is_output || user - made > period) continue;
            int64_t from = pn_greatest(made + 1 - start, 0),
                    to = pn_least(user + 1 - start, period);
            if (from >= to) continue;
            costs[from] += (double)pn_bytes_of(x);
            costs[to] -= (double)pn_bytes_of(x);
        }
    for (int i = 1; i < period; i++)
        costs[i] += costs[i - 1];
}

// Where in its period a repeat is best cut.
static pn_status choose_phase(partition *p, pn_repeat repeat, int *phase) {
    double *costs = pn_arena_new(&p->arena, double, repeat.period + 1);
    if (!costs) return PN_OUT_OF_MEMORY;
    int second = repeat.start + repeat.period;
    weigh_cuts(p, second, repeat.period, costs);
    *phase = -1;
    for (int i = 0; i < repeat.period; i++)
        if (can_cut_before(p, second + i) && (*phase < 0 || costs[i] < costs[*phase])) *phase = i;
    return PN_OK;
}

static void cut_evenly(partition *p, int start, int end) {
    int64_t count = pn_divide_up(end - start, LONGEST_PIECE);
    for (int64_t i = 1; i < count; i++)
        p->starts_piece[start + (end - start) * i / count] = true;
}

static pn_status cut_range(partition *p, int start, int end) {
    pn_repeat repeat = pn_longest_repeat(&p->periods, start, end);
    int64_t periods = (repeat.end - repeat.start) / repeat.period;
    int length = repeat.period * (int)pn_greatest(pn_divide_up(p->shortest, repeat.period),
                                                  pn_divide_up(periods, MOST_COPIES));
    int phase = -1;
    if ((repeat.end - repeat.start) / length >= FEWEST_COPIES)
        PN_TRY(choose_phase(p, repeat, &phase));
    if (phase < 0) {
        cut_evenly(p, start, end);
        return PN_OK;
    }
    int first = repeat.start + phase, next = first;
    for (; next + length <= repeat.end; next += length) {
        p->starts_piece[next] = p->starts_piece[next + length] = true;
        cut_evenly(p, next, next + length);
    }
    PN_TRY(cut_range(p, start, first));
    return cut_range(p, next, end);
}

static bool has_fixed_sizes(const pn_value *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->primitive == PN_READ && node->operands[i]->is_padded) return false;
    return !node->is_padded;
}

// A short stretch of fixed work is not worth its launch, and stays with the padded work around it.
static pn_status cut_fixed_from_padded(partition *p) {
    int start = 0, count = p->order.count;
    for (int first = 0, end; first < count; first = end + 1) {
        for (end = first; end < count && has_fixed_sizes(p->order.nodes[end]);)
            end++;
        if (end - first < p->shortest / 2) continue;
        p->starts_piece[first] = p->starts_piece[end] = true;
        PN_TRY(cut_range(p, start, first));
        PN_TRY(cut_range(p, first, end));
        start = end;
    }
    return cut_range(p, start, count);
}

static bool stands_alone(const pn_value *node) {
    return pn_is_wide_concatenation(node) ||
           (pn_collective_of(node) && !pn_collective_of(node)->is_joined);
}

// Ranks vote before a launch, so by then each must know whether its checks have passed.
static void cut_checks_from_collectives(partition *p) {
    bool has_check = false;
    for (int i = 0; i < p->order.count; i++) {
        const pn_value *node = p->order.nodes[i];
        p->starts_piece[i] |= has_check && node->primitive == PN_COLLECTIVE;
        has_check = (has_check && !p->starts_piece[i]) ||
                    (node->primitive == PN_CHECK && node->variant == PN_CHECK_FIRST);
    }
}

static pn_status choose_cuts(partition *p) {
    int count = p->order.count;
    uint64_t *tokens = pn_arena_new(&p->arena, uint64_t, count);
    p->starts_piece = pn_arena_new(&p->arena, bool, count + 1);
    p->pieces = pn_arena_new(&p->arena, int, count);
    if (!tokens || !p->starts_piece || !p->pieces) return PN_OUT_OF_MEMORY;
    for (int i = 0; i < count; i++)
        tokens[i] = token_of(p->order.nodes[i]);
    PN_TRY(pn_find_periods(tokens, count, &p->arena, &p->periods));
    PN_TRY(cut_fixed_from_padded(p));
    for (int i = 0; i < count; i++)
        if (stands_alone(p->order.nodes[i])) p->starts_piece[i] = p->starts_piece[i + 1] = true;
    for (int i = 0; i < count; i++) { // a node's results stay with it, whatever lies between
        const pn_value *node = p->order.nodes[i];
        if (node->primitive != PN_RESULT) continue;
        for (int j = i; j > p->order.positions[node->operands[0]->index]; j--)
            p->starts_piece[j] = false;
    }
    cut_checks_from_collectives(p);
    for (int i = 0; i < count; i++)
        p->pieces[i] = i == 0 ? 1 : p->pieces[i - 1] + p->starts_piece[i];
    return PN_OK;
}

// Making the pieces

static pn_status find_usages(partition *p) {
    int64_t most_operands = 0;
    p->usages = pn_arena_new(&p->arena, usage, p->graph->node_count);
    for (int user = 0; user < p->order.count && p->usages; user++) {
        const pn_value *node = p->order.nodes[user];
        most_operands = pn_greatest(most_operands, node->operand_count);
        for (int i = 0; i < pn_need_count(node); i++) {
            int index = pn_need(node, i)->index, made = p->order.positions[index];
            if (made >= 0 && p->pieces[made] == p->pieces[user]) continue;
            if (!p->usages[index].first_piece) p->usages[index].first_piece = p->pieces[user];
            p->usages[index].last_piece = p->pieces[user];
        }
    }
    p->operands = pn_arena_new(&p->arena, pn_value *, most_operands);
    return p->usages && p->operands ? PN_OK : PN_OUT_OF_MEMORY;
}

static pn_value *note_image(partition *p, pn_builder *b, int piece, const pn_value *node,
                            pn_value *image) {
    if (b->status == PN_OK) image->source = node->index;
    p->usages[node->index].piece = piece;
    return p->usages[node->index].image = image;
}

// An array from outside becomes an input. Each piece records the views and numbers that it uses.
static pn_value *image_of(partition *p, pn_builder *b, int piece, const pn_value *node) {
    if (p->usages[node->index].piece == piece) return p->usages[node->index].image;
    if (pn_is_computed(node) || node->primitive == PN_INPUT)
        return note_image(p, b, piece, node, pn_parameter_like(b, node));
    pn_value description = *node;
    pn_value *base = node->operand_count ? image_of(p, b, piece, node->operands[0]) : NULL;
    description.operands = &base;
    return note_image(p, b, piece, node, pn_record(b, &description));
}

// What many layers read, such as a mask, is not donated to the last. That would set it apart.
static void donate_if_spent(const partition *p, int piece, const pn_value *node, bool is_replaced) {
    const usage *u = &p->usages[node->index];
    bool is_spare = node->primitive == PN_INPUT ? node->is_donated : !node->is_output;
    if (u->image->primitive == PN_INPUT && is_spare && u->last_piece == piece &&
        (is_replaced || u->first_piece == piece))
        u->image->is_donated = true;
}

static void add_node(partition *p, pn_builder *b, int piece, const pn_value *node) {
    pn_value description = *node;
    for (int i = 0; i < node->operand_count; i++)
        p->operands[i] = image_of(p, b, piece, node->operands[i]);
    pn_value *earlier = node->earlier ? image_of(p, b, piece, node->earlier) : NULL;
    description.operands = p->operands;
    pn_value *image = note_image(p, b, piece, node, pn_record(b, &description));
    // One rank may have no use for a collective's result, or may still need its operand.
    bool is_shared = node->primitive == PN_COLLECTIVE && stands_alone(node);
    pn_take_role(b, image, node, earlier,
                 is_shared || node->is_output || p->usages[node->index].last_piece > 0);
    for (int i = 0; i < pn_need_count(node) && b->status == PN_OK && !is_shared; i++)
        donate_if_spent(p, piece, pn_need(node, i), i == node->operand_count);
}

static pn_status add_piece(partition *p, int *position, pn_pieces *pieces) {
    PN_TRY(pn_list_reserve(pieces, 1));
    pn_builder b = pn_builder_for_pass();
    for (int piece = p->pieces[*position];
         *position < p->order.count && p->pieces[*position] == piece;)
        add_node(p, &b, piece, p->order.nodes[(*position)++]);
    pn_status status = pn_builder_make_graph(&b, 0, NULL, &pieces->items[pieces->count]);
    pn_builder_close(&b);
    PN_TRY(status);
    pieces->items[pieces->count++]->is_deterministic = p->graph->is_deterministic;
    return PN_OK;
}

static pn_status split(partition *p, pn_pieces *pieces) {
    PN_TRY(pn_order_nodes(p->graph, &p->arena, &p->order));
    PN_TRY(choose_cuts(p));
    bool is_whole = p->order.count == 0 || p->pieces[p->order.count - 1] == 1;
    if (is_whole && !p->graph->has_collectives) return PN_OK;
    PN_TRY(find_usages(p));
    for (int position = 0; position < p->order.count;)
        PN_TRY(add_piece(p, &position, pieces));
    return PN_OK;
}

pn_status pn_partition(const pn_graph *graph, int shortest, pn_pieces *pieces) {
    partition p = {graph, shortest};
    *pieces = (pn_pieces){0};
    bool is_short = graph->node_count < FEWEST_COPIES * shortest;
    pn_status status = is_short && !graph->has_collectives ? PN_OK : split(&p, pieces);
    pn_arena_clear(&p.arena);
    return status;
}
