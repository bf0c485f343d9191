// Each capacity is one that other graphs will choose too, so that buffers pass between programs as
// they are, and a program has few forms.
#include "passes/pad/capacities.h"

#include <stdlib.h>

#include "passes/pad/buckets.h"

enum {
    MOST_LOOSE_ELEMENTS = 1 << 16,
    // A bucket that so many steps did without is rare, and uses a larger one's programs so often
    // before it gets its own.
    STEPS_TO_MEET_BUCKETS = 10,
    MOST_BORROWINGS = 16,
};

typedef struct choice {
    const pn_dimensions *d;
    const pn_demand *demands;
    pn_family *family;
    pn_factor *chosen;
} choice;

static void set(choice *c, int dimension, pn_fit fit, int64_t capacity) {
    int64_t size = c->d->sizes[dimension];
    c->chosen[dimension] = (pn_factor){size, capacity < size ? pn_bucket_of(fit, size) : capacity,
                                       fit, c->demands[dimension].variability == PN_GUESSED};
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
    return c->demands[dimension].variability >= PN_GUESSED && c->chosen[dimension].fit == PN_EXACT;
}

// A length and that length plus or minus one then leave their buckets together.
static bool follow_neighbour(choice *c, int dimension, int64_t most_apart) {
    int64_t size = c->d->sizes[dimension];
    for (const pn_factor *other = c->chosen; other < c->chosen + c->d->count; other++) {
        if (other->fit == PN_EXACT || llabs(other->size - size) > most_apart) continue;
        bool needs_one_more = other->fit == PN_TIGHT && size > other->size &&
                              pn_bucket_of(PN_TIGHT, other->capacity) == other->capacity;
        set(c, dimension, other->fit, other->capacity + needs_one_more);
        return true;
    }
    return false;
}

static void choose_with(choice *c, pn_fit usual_fit) {
    for (int i = 0; i < c->d->count; i++) {
        const pn_demand *f = &c->demands[i];
        c->chosen[i] = pn_exact_factor(c->d->sizes[i]);
        if (f->variability < PN_GUESSED) continue;
        if (f->grows)
            set(c, i, PN_GROWING, 0);
        else if (f->inherited_capacity)
            set(c, i, PN_TIGHT, f->inherited_capacity);
    }
    for (int i = 0; i < c->d->count; i++)
        if (lacks_capacity(c, i) && c->demands[i].has_input && !follow_neighbour(c, i, 0))
            set_alone(c, i, usual_fit);
    for (int i = 0; i < c->d->count; i++)
        if (lacks_capacity(c, i) && !follow_neighbour(c, i, 0) && !follow_neighbour(c, i, 1))
            set_alone(c, i, usual_fit);
    // With the room of its result, a cache is updated in place.
    for (int64_t i = 0; i < c->d->dependences.count; i++) {
        const pn_dependence *x = &c->d->dependences.items[i];
        int from = pn_largest_dimension_in(c->d, x->from),
            to = pn_largest_dimension_in(c->d, x->to);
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

void pn_choose_capacities(const pn_dimensions *d, const pn_demand *demands, pn_family *family,
                          pn_factor *chosen) {
    choice *c = &(choice){d, demands, family, chosen};
    const pn_graph *graph = d->graph;
    choose_with(c, PN_LOOSE);
    for (int i = 0; i < graph->node_count; i++) {
        if (!is_too_loose(c, graph->nodes[i])) continue;
        choose_with(c, PN_TIGHT);
        break;
    }
    for (int i = 0; i < c->d->count; i++) {
        int64_t capacity = c->chosen[i].capacity;
        if (c->chosen[i].fit != PN_TIGHT) continue;
        c->family->buckets[i] |= pn_bucket_bit(capacity);
        c->family->buckets[i] |= pn_bucket_bit(pn_bucket_of(PN_TIGHT, capacity + 1)); // made ahead
    }
}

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
