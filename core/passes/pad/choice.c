// A dimension is padded if an input has it padded, or if the history has seen it change. Others are
// guessed to change with those. A wrong guess only costs time, and a missed one a compile.
#include "passes/pad/choice.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/status.h"
#include "passes/pad/axes.h"
#include "passes/pad/buckets.h"

enum {
    LARGE_INPUT_BYTES = 4 << 20,
    STEPS_TO_TRUST_FLOATS = 3, // a model meets all its weights in one step, and a data set does not
    MOST_LOOSE_ELEMENTS = 1 << 16,
    // A bucket that so many steps did without is rare, and uses a larger one's programs so often
    // before it gets its own.
    STEPS_TO_MEET_BUCKETS = 10,
    MOST_BORROWINGS = 16,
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

// The dimension that most likely carries the changes of an extent, or -1 if it has none.
static int largest_in(const pn_dimensions *d, int extent) {
    int each[PN_MOST_DIMENSIONS], count = pn_dimensions_in(d, extent, each), largest = -1;
    for (int i = 0; i < count; i++)
        if (largest < 0 || d->sizes[each[i]] > d->sizes[largest]) largest = each[i];
    return largest;
}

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
    int dimension = largest_in(c->d, extent);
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
        int to = x->kind == PN_SLICE_OF ? largest_in(c->d, x->to) : -1;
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
        int to = largest_in(c->d, x->to);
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

// Choosing the capacities

static void set(choice *c, int dimension, pn_fit fit, int64_t capacity) {
    int64_t size = c->d->sizes[dimension];
    c->chosen[dimension] = (pn_factor){size, capacity < size ? pn_bucket_of(fit, size) : capacity,
                                       fit, c->facts[dimension].variability == PN_GUESSED};
}

static int64_t tight_capacity(choice *c, int dimension) {
    pn_family *family = c->family;
    int64_t own = pn_bucket_of(PN_TIGHT, c->d->sizes[dimension]);
    if (family->steps < STEPS_TO_MEET_BUCKETS || family->borrowings >= MOST_BORROWINGS) return own;
    for (int64_t other = own; other <= 2 * own; other = pn_bucket_of(PN_TIGHT, other + 1)) {
        if (!(family->buckets[dimension] & pn_bucket_bit(other))) continue;
        family->borrowings += other > own;
        return other;
    }
    return own;
}

static void set_alone(choice *c, int dimension, pn_fit fit) {
    set(c, dimension, fit, fit == PN_TIGHT ? tight_capacity(c, dimension) : 0);
}

static bool lacks_capacity(const choice *c, int dimension) {
    return c->facts[dimension].variability >= PN_GUESSED && c->chosen[dimension].fit == PN_EXACT;
}

static bool has_input(const facts *f) { return f->has_exact_input || f->of_inputs.fit != PN_EXACT; }

// A length and that length plus or minus one then leave their buckets together.
static bool follow_neighbour(choice *c, int dimension, int64_t most_apart) {
    int64_t size = c->d->sizes[dimension];
    for (const pn_factor *other = c->chosen; other < c->chosen + c->d->count; other++) {
        if (other->fit == PN_EXACT || llabs(other->size - size) > most_apart) continue;
        set(c, dimension, other->fit,
            other->capacity + (other->fit == PN_TIGHT && size > other->size));
        return true;
    }
    return false;
}

static void choose_capacities(choice *c, pn_fit usual_fit) {
    for (int i = 0; i < c->d->count; i++) {
        const facts *f = &c->facts[i];
        c->chosen[i] = pn_exact_factor(c->d->sizes[i]);
        if (f->variability < PN_GUESSED) continue;
        if (f->grows)
            set(c, i, PN_GROWING, 0);
        else if (f->of_inputs.fit == PN_TIGHT)
            set(c, i, PN_TIGHT, f->of_inputs.capacity);
    }
    for (int i = 0; i < c->d->count; i++)
        if (lacks_capacity(c, i) && has_input(&c->facts[i]) && !follow_neighbour(c, i, 0))
            set_alone(c, i, usual_fit);
    for (int i = 0; i < c->d->count; i++)
        if (lacks_capacity(c, i) && !follow_neighbour(c, i, 0) && !follow_neighbour(c, i, 1))
            set_alone(c, i, usual_fit);
    // With the room of its result, a cache is updated in place.
    for (int64_t i = 0; i < c->d->dependences.count; i++) {
        const pn_dependence *x = &c->d->dependences.items[i];
        int from = largest_in(c->d, x->from), to = largest_in(c->d, x->to);
        if (x->kind == PN_GROWN_FROM && from >= 0 && c->chosen[from].fit == PN_GROWING &&
            c->chosen[to].fit == PN_GROWING)
            set(c, from, PN_GROWING, c->chosen[to].capacity);
    }
}

static bool is_too_loose(const choice *c, const pn_value *node) {
    double elements = 1;
    bool is_loose = false;
    for (int axis = 0; axis < node->rank; axis++) {
        int each[PN_MOST_DIMENSIONS];
        for (int i = pn_dimensions_in(c->d, pn_extent_at(c->d, node, axis), each); i-- > 0;) {
            elements *= (double)c->chosen[each[i]].capacity;
            is_loose |= c->chosen[each[i]].fit == PN_LOOSE;
        }
    }
    return is_loose && elements > MOST_LOOSE_ELEMENTS;
}

static pn_status choose(choice *c, pn_arena *arena) {
    const pn_graph *graph = c->d->graph;
    c->facts = pn_arena_new(arena, facts, c->d->count);
    pn_clue *clues = pn_arena_new(arena, pn_clue, c->d->count);
    bool *is_updated = pn_arena_new(arena, bool, graph->node_count);
    if (!c->facts || !clues || !is_updated) return PN_OUT_OF_MEMORY;
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->earlier) is_updated[graph->nodes[i]->earlier->index] = true;
    read_inputs(c, is_updated);
    read_nodes(c);
    PN_TRY(choose_dimensions(c, clues));
    choose_capacities(c, PN_LOOSE);
    for (int i = 0; i < graph->node_count; i++) {
        if (!is_too_loose(c, graph->nodes[i])) continue;
        choose_capacities(c, PN_TIGHT);
        break;
    }
    for (int i = 0; i < c->d->count; i++) {
        int64_t capacity = c->chosen[i].capacity;
        if (c->chosen[i].fit != PN_TIGHT) continue;
        c->family->buckets[i] |= pn_bucket_bit(capacity);
        c->family->buckets[i] |= pn_bucket_bit(pn_bucket_of(PN_TIGHT, capacity + 1)); // made ahead
    }
    return PN_OK;
}

pn_status pn_choose_padding(pn_history *history, const pn_dimensions *d,
                            const pn_circumstances *circumstances, pn_factor *chosen) {
    pn_arena arena = {0};
    pn_status status = choose(&(choice){history, d, circumstances, NULL, chosen}, &arena);
    pn_arena_clear(&arena);
    return status;
}

// Looking ahead

static bool will_be_outgrown(pn_factor f, pn_expectation expected, bool is_new) {
    if (f.fit == PN_EXACT || f.is_guess || pn_bucket_of(f.fit, f.size) != f.capacity) return false;
    if (f.fit != PN_GROWING) return (is_new && f.fit == PN_TIGHT) || f.size > f.capacity / 8 * 7;
    return f.size > f.capacity / 4 * 3 && f.size != expected.size &&
           (expected.greatest == 0 || expected.greatest > f.capacity);
}

int64_t pn_capacity_to_outgrow(const pn_factor *chosen, int count, pn_expectation expected,
                               bool is_new) {
    for (int i = 0; i < count; i++)
        if (will_be_outgrown(chosen[i], expected, is_new)) return chosen[i].capacity;
    return 0;
}

pn_factor pn_outgrown(pn_factor factor, int64_t capacity) {
    int64_t extra = factor.capacity - capacity;
    if (factor.fit != PN_EXACT && (extra == 0 || extra == 1))
        factor.capacity = pn_bucket_of(factor.fit, capacity + 1) + extra;
    return factor;
}
