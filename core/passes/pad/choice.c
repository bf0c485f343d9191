// A dimension is padded if an input has it padded, or if the history has seen it change. Others are
// guessed to change with those. A wrong guess only costs time, and a missed one a compile.
#include "passes/pad/choice.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/status.h"
#include "passes/pad/axes.h"

enum {
    LARGE_INPUT_BYTES = 4 << 20,
    STEPS_TO_TRUST_FLOATS = 3, // a model meets all its weights in one step, and a data set does not
};

typedef struct facts {
    bool has_exact_input, has_exact_floats;
    pn_clue clue;            // the strongest that an exact input gives
    bool is_slice_of_floats; // such as half of a head, whose size a length may equal by chance
    bool lacks_rule;
    bool grows;
    pn_factor of_inputs; // the one with the tightest fit, and then the greatest capacity
    pn_variability variability;
} facts;

typedef struct choice {
    pn_history *history;
    const pn_dimensions *d;
    const pn_circumstances *circumstances;
    facts *facts;
    pn_factor *chosen;
    pn_family *family;
} choice;

// Gathering facts

static void note_exact(choice *c, const pn_value *input, int extent, pn_clue clue) {
    int each[PN_MOST_DIMENSIONS], count = pn_dimensions_in(c->d, extent, each);
    for (int i = 0; i < count; i++) {
        facts *f = &c->facts[each[i]];
        f->has_exact_input = true;
        f->has_exact_floats |= pn_is_float(input->dtype);
        if (clue > f->clue) f->clue = clue;
    }
}

static void note_padded(choice *c, int extent, pn_factor factor) {
    int dimension = pn_largest_dimension_in(c->d, extent);
    if (dimension < 0) return;
    facts *f = &c->facts[dimension];
    int64_t size = c->d->sizes[dimension], parts = factor.size / size;
    factor.capacity = pn_divide_up(factor.capacity, parts);
    factor.is_guess &= f->of_inputs.fit == PN_EXACT || f->of_inputs.is_guess;
    if (factor.fit > f->of_inputs.fit ||
        (factor.fit == f->of_inputs.fit && factor.capacity > f->of_inputs.capacity))
        f->of_inputs = factor;
    f->of_inputs.is_guess = factor.is_guess;
}

// An input that is not padded, and looks like a weight, must stay so.
static pn_clue clue_from(const pn_value *input, uint64_t serial, bool is_updated,
                         pn_outline_record record) {
    if (serial >= record.oldest_recent_serial) return PN_NO_CLUE;
    if (is_updated || pn_bytes_of(input) >= LARGE_INPUT_BYTES) return PN_IS_PINNED;
    if (!pn_is_float(input->dtype)) return PN_NO_CLUE;
    return record.steps < STEPS_TO_TRUST_FLOATS ? PN_IS_PINNED : PN_IS_OLD;
}

static void read_inputs(choice *c, const bool *is_updated) {
    const pn_graph *graph = c->d->graph;
    pn_outline_record record = pn_history_look_up(c->history, c->d);
    for (int i = 0, number = 0; i < graph->node_count; i++) {
        const pn_value *input = graph->nodes[i];
        if (input->primitive != PN_INPUT) continue;
        const pn_padding *padding = c->circumstances->paddings[number];
        pn_clue clue = clue_from(input, c->circumstances->serials[number++], is_updated[i], record);
        for (int axis = 0; axis < input->rank && padding->count == 0; axis++)
            note_exact(c, input, pn_extent_at(c->d, input, axis), clue);
        for (int j = 0; j < padding->count; j++) {
            int extent = pn_extent_at(c->d, input, input->rank + j);
            if (padding->factors[j].fit == PN_EXACT)
                note_exact(c, input, extent, PN_NO_CLUE);
            else
                note_padded(c, extent, padding->factors[j]);
        }
    }
}

static void note_axes_without_rule(choice *c, const pn_value *node, int place, const pn_value *x) {
    for (int axis = 0; axis < x->rank; axis++) {
        if (pn_axis_rule_of(node, place, axis).form != PN_NOWHERE) continue;
        int each[PN_MOST_DIMENSIONS];
        for (int i = pn_dimensions_in(c->d, pn_extent_at(c->d, x, axis), each); i-- > 0;)
            c->facts[each[i]].lacks_rule = true;
    }
}

static void read_nodes(choice *c) {
    const pn_graph *graph = c->d->graph;
    for (int64_t i = 0; i < c->d->dependences.count; i++) {
        const pn_dependence *x = &c->d->dependences.items[i];
        int to = x->kind == PN_SLICE_OF ? pn_largest_dimension_in(c->d, x->to) : -1;
        if (to >= 0) c->facts[to].is_slice_of_floats |= pn_is_float(graph->nodes[x->node]->dtype);
    }
    for (int i = 0; i < graph->node_count; i++) {
        const pn_value *x = graph->nodes[i];
        bool is_result = x->primitive == PN_RESULT;
        note_axes_without_rule(c, is_result ? x->operands[0] : x,
                               pn_result_place(is_result ? x->variant : 0), x);
        for (int j = 0; j < x->operand_count && !is_result; j++)
            note_axes_without_rule(c, x, j, x->operands[j]);
    }
}

// Choosing the dimensions

static void raise_to(facts *f, pn_variability variability) {
    if (f->clue != PN_IS_PINNED && variability > f->variability &&
        (variability != PN_GUESSED || !(f->has_exact_input || f->lacks_rule)))
        f->variability = variability;
}

// An even seed picks by size, as real programs do. An odd one pads equal sizes differently.
static bool is_picked_at_random(const choice *c, int dimension) {
    uint64_t seed = c->circumstances->fuzzing_seed;
    uint64_t key =
        seed % 2 ? c->d->outline + (uint64_t)dimension : (uint64_t)c->d->sizes[dimension];
    return seed != 0 && pn_hash_add(pn_hash_add(seed, key), 0) >> 63;
}

static void find_clues(choice *c, pn_clue *clues) {
    for (int i = 0; i < c->d->count; i++) {
        facts *f = &c->facts[i];
        bool is_expected = c->d->sizes[i] == c->circumstances->expected.size &&
                           !f->has_exact_floats && !f->is_slice_of_floats && !f->lacks_rule;
        f->grows = is_expected || f->of_inputs.fit == PN_GROWING;
        if (f->of_inputs.fit != PN_EXACT)
            raise_to(f, f->of_inputs.is_guess ? PN_GUESSED : PN_CHANGING);
        if (is_expected) raise_to(f, f->has_exact_input ? PN_CHANGING : PN_GUESSED);
        if (is_picked_at_random(c, i)) f->variability = PN_CHANGING;
        clues[i] = f->variability && f->clue != PN_IS_PINNED ? PN_IS_PADDED : f->clue;
    }
}

static void follow_dependences(choice *c) {
    for (int64_t i = 0; i < c->d->dependences.count; i++) {
        const pn_dependence *x = &c->d->dependences.items[i];
        int each[PN_MOST_DIMENSIONS], count = pn_dimensions_in(c->d, x->from, each);
        int to = pn_largest_dimension_in(c->d, x->to);
        for (int j = 0; j < count && to >= 0; j++) {
            facts *from = &c->facts[each[j]];
            if (from->variability < PN_GUESSED) continue;
            raise_to(&c->facts[to], x->kind == PN_SLICE_OF ? PN_GUESSED : from->variability);
            from->grows |= x->kind == PN_GROWN_FROM;
            c->facts[to].grows |= from->grows && x->kind != PN_SLICE_OF;
        }
    }
}

// Nothing but its size ties an arange or a mask that is made from scratch to what it will meet.
static void guess_by_size(choice *c) {
    for (int i = 0; i < c->d->count; i++)
        if (!c->facts[i].is_slice_of_floats && pn_history_has_size_near(c->history, c->d->sizes[i]))
            raise_to(&c->facts[i], PN_GUESSED);
}

static void note_sizes(choice *c) {
    for (int i = 0; i < c->d->count; i++)
        if (c->facts[i].variability == PN_CHANGING)
            pn_history_note_size(c->history, c->d->sizes[i]);
}

static pn_status choose_dimensions(choice *c, pn_clue *clues) {
    bool is_fresh;
    find_clues(c, clues);
    PN_TRY(
        pn_history_add(c->history, c->d, clues, c->circumstances->moment, &c->family, &is_fresh));
    pn_family *family = c->family;
    for (int i = 0; i < c->d->count; i++)
        raise_to(&c->facts[i], family->variability[i]);
    follow_dependences(c);
    note_sizes(c);
    if (is_fresh) {
        guess_by_size(c);
        follow_dependences(c);
    }
    for (int i = 0; i < c->d->count; i++)
        if (c->facts[i].variability > family->variability[i])
            family->variability[i] = c->facts[i].variability;
    return PN_OK;
}

static pn_status choose(choice *c, pn_arena *arena) {
    const pn_graph *graph = c->d->graph;
    c->facts = pn_arena_new(arena, facts, c->d->count);
    pn_clue *clues = pn_arena_new(arena, pn_clue, c->d->count);
    bool *is_updated = pn_arena_new(arena, bool, graph->node_count);
    pn_demand *demands = pn_arena_new(arena, pn_demand, c->d->count);
    if (!c->facts || !clues || !demands || !is_updated) return PN_OUT_OF_MEMORY;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->earlier) is_updated[graph->nodes[i]->earlier->index] = true;
    read_inputs(c, is_updated);
    read_nodes(c);
    PN_TRY(choose_dimensions(c, clues));
    for (int i = 0; i < c->d->count; i++) {
        const facts *f = &c->facts[i];
        bool has_input = f->has_exact_input || f->of_inputs.fit != PN_EXACT;
        int64_t inherited = f->of_inputs.fit == PN_TIGHT ? f->of_inputs.capacity : 0;
        demands[i] = (pn_demand){f->variability, f->grows, has_input, inherited};
    }
    pn_choose_capacities(c->d, demands, c->family, c->chosen);
    return PN_OK;
}

pn_status pn_choose_padding(pn_history *history, const pn_dimensions *d,
                            const pn_circumstances *circumstances, pn_factor *chosen) {
    pn_arena arena = {0};
    pn_status status = choose(&(choice){history, d, circumstances, NULL, chosen}, &arena);
    pn_arena_clear(&arena);
    return status;
}
