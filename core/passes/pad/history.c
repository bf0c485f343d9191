#include "passes/pad/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "passes/pad/buckets.h"

enum {
    COLLISIONS_TO_PAD = 2,
    STEPS_TO_PAD = 12, // with new sizes, even if those never share a bucket
};

static bool has_outline(const pn_family *family, const pn_dimensions *d) {
    return family->sizes && family->outline == d->outline && family->count == d->count;
}

static bool has_sizes(const pn_family *family, const pn_dimensions *d) {
    return memcmp(family->sizes, d->sizes, (size_t)d->count * sizeof *d->sizes) == 0;
}

pn_outline_record pn_history_look_up(const pn_history *history, const pn_dimensions *d) {
    pn_outline_record record = {.last_step = -1, .oldest_recent_serial = UINT64_MAX};
    uint64_t last_use = 0;
    for (const pn_family *f = history->families; f < history->families + PN_FAMILIES; f++) {
        if (!has_outline(f, d)) continue;
        record.collisions += f->collisions;
        record.steps += f->steps;
        if (f->last_use < last_use) continue;
        last_use = f->last_use;
        record.last_step = f->last_step;
        record.oldest_recent_serial = f->starts[has_sizes(f, d)];
    }
    return record;
}

// How the fixed dimensions of a family differ from a graph's, from best to worst.
typedef enum distance { EQUAL, SAME_BUCKETS, OTHER_BUCKETS, UNRELATED } distance;

static distance distance_to(const pn_family *family, const pn_dimensions *d, const pn_clue *clues) {
    distance worst = EQUAL;
    for (int i = 0; i < d->count; i++) {
        if (family->sizes[i] == d->sizes[i]) continue;
        if (clues[i] == PN_IS_PINNED) return UNRELATED;
        if (clues[i] == PN_IS_PADDED || family->variability[i] >= PN_GUESSED) continue;
        bool collides =
            pn_bucket_of(PN_TIGHT, family->sizes[i]) == pn_bucket_of(PN_TIGHT, d->sizes[i]);
        if (!collides && clues[i] == PN_IS_OLD) return UNRELATED;
        worst = collides && worst < OTHER_BUCKETS ? SAME_BUCKETS : OTHER_BUCKETS;
    }
    return worst;
}

static pn_family *find_nearest(pn_history *history, const pn_dimensions *d, const pn_clue *clues,
                               distance *least) {
    pn_family *nearest = NULL;
    *least = UNRELATED;
    for (pn_family *f = history->families; f < history->families + PN_FAMILIES; f++) {
        distance own = has_outline(f, d) ? distance_to(f, d, clues) : UNRELATED;
        if (own == UNRELATED || own > *least || (own == *least && f->last_use < nearest->last_use))
            continue;
        nearest = f;
        *least = own;
    }
    return nearest;
}

static void forget(pn_family *family) {
    free(family->sizes);
    free(family->variability);
    free(family->buckets);
    *family = (pn_family){0};
}

static pn_status start_family(pn_history *history, const pn_dimensions *d, pn_family **family) {
    pn_family *oldest = history->families;
    for (pn_family *f = oldest; f < history->families + PN_FAMILIES; f++)
        if (f->last_use < oldest->last_use) oldest = f;
    forget(oldest);
    *oldest = (pn_family){d->outline, .count = d->count,
                          .sizes = calloc((size_t)d->count + 1, sizeof *oldest->sizes),
                          .variability = calloc((size_t)d->count + 1, sizeof *oldest->variability),
                          .buckets = calloc((size_t)d->count + 1, sizeof *oldest->buckets)};
    *family = oldest;
    if (oldest->sizes && oldest->variability && oldest->buckets) return PN_OK;
    forget(oldest);
    return pn_out_of_memory();
}

// Tells whether a dimension that was not padded now is.
static bool note_changes(pn_family *family, const pn_dimensions *d, bool pads) {
    bool has_more = false;
    for (int i = 0; i < d->count; i++) {
        pn_variability *known = &family->variability[i];
        if (family->sizes[i] != d->sizes[i])
            *known = *known >= PN_GUESSED ? PN_CHANGING : PN_VARIED;
        if (!pads || *known != PN_VARIED) continue;
        *known = PN_CHANGING;
        has_more = true;
    }
    return has_more;
}

pn_status pn_history_add(pn_history *history, const pn_dimensions *d, const pn_clue *clues,
                         pn_moment moment, pn_family **family, bool *is_fresh) {
    pn_outline_record record = pn_history_look_up(history, d);
    distance least;
    pn_family *f = find_nearest(history, d, clues, &least);
    bool never_settles = record.steps >= STEPS_TO_PAD && least == OTHER_BUCKETS;
    if (least <= SAME_BUCKETS || never_settles) {
        f->collisions += least == SAME_BUCKETS;
        bool pads =
            never_settles || record.collisions + (least == SAME_BUCKETS) >= COLLISIONS_TO_PAD;
        for (int i = 0; i < d->count; i++)
            pads |= clues[i] == PN_IS_PADDED || f->variability[i] == PN_CHANGING;
        *is_fresh = note_changes(f, d, pads);
    } else {
        PN_TRY(start_family(history, d, &f));
        *is_fresh = true;
    }
    if (!has_sizes(f, d)) {
        memcpy(f->sizes, d->sizes, (size_t)d->count * sizeof *d->sizes);
        f->steps += moment.step != record.last_step;
        f->starts[1] = record.oldest_recent_serial;
        f->starts[0] = moment.start;
    }
    f->last_step = moment.step;
    f->last_use = ++history->uses;
    *family = f;
    return PN_OK;
}

void pn_history_note_size(pn_history *history, int64_t size) {
    for (int i = 0; i < PN_RECENT_SIZES; i++)
        if (history->recent_sizes[i] == size) return;
    history->recent_sizes[history->recent_count++ % PN_RECENT_SIZES] = size;
}

bool pn_history_has_size_near(const pn_history *history, int64_t size) {
    for (int i = 0; i < PN_RECENT_SIZES; i++)
        if (history->recent_sizes[i] > 0 && llabs(history->recent_sizes[i] - size) <= 1)
            return true;
    return false;
}

void pn_history_free(pn_history *history) {
    for (int i = 0; i < PN_FAMILIES; i++)
        forget(&history->families[i]);
}
