// An operator's context is the last few operators, whatever their shapes. When a context comes
// round again within one uncut stretch, the program is looping, over layers or over steps, and that
// context becomes a cut point: until the next read, the stream is cut wherever it appears. So
// identical layers become identical graphs, and a loop with no read in it settles too. A read
// forgets the cut points, so that the second step is cut as the first one was. Nothing here depends
// on time or on addresses, so a second process makes the same cuts, and finds its graphs in the
// disk cache.
#include "runtime/repeats.h"

#include "base/hash.h"
#include "base/integer.h"

void pn_repeats_observe(pn_repeats *r, const char *operator_name) {
    r->recent[r->position++ % PN_CONTEXT_LENGTH] =
        pn_hash_bytes(operator_name, (int64_t)strlen(operator_name));
}

static uint64_t current_context(const pn_repeats *r) {
    uint64_t context = 0;
    for (int i = 0; i < PN_CONTEXT_LENGTH; i++)
        context = pn_hash_add(context, r->recent[(r->position + i) % PN_CONTEXT_LENGTH]);
    return context;
}

static bool is_cut_point(const pn_repeats *r, uint64_t context) {
    for (int64_t i = 0; i < pn_least(r->cut_point_count, PN_CUT_POINTS); i++)
        if (r->cut_points[i] == context) return true;
    return false;
}

// How many operators ago this stretch first had the context.
static int64_t distance_from_first(pn_repeats *r, uint64_t context) {
    int slot = (int)((context >> 32) % PN_RECENT_CONTEXTS);
    if (r->first_seen[slot].context != context ||
        r->first_seen[slot].position <= r->stretch_start) {
        r->first_seen[slot].context = context;
        r->first_seen[slot].position = r->position;
    }
    return r->position - r->first_seen[slot].position;
}

bool pn_repeats_cut_here(pn_repeats *r, int shortest) {
    uint64_t context = current_context(r);
    bool has_recurred = distance_from_first(r, context) >= shortest;
    if (r->position - r->stretch_start < shortest) return false;
    if (!is_cut_point(r, context)) {
        if (!has_recurred) return false;
        r->cut_points[r->cut_point_count++ % PN_CUT_POINTS] = context;
    }
    r->stretch_start = r->position;
    return true;
}

void pn_repeats_restart(pn_repeats *repeats) {
    repeats->stretch_start = repeats->position;
    repeats->cut_point_count = 0;
}
