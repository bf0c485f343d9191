// Learns which dimensions of a graph keep changing, from the graphs that came before it.
//
// A network's stages also repeat one graph in several sizes, and those must stay exact. So a
// dimension counts as changing only once its sizes have fallen into one bucket, which is when
// padding would have saved a compile, and a weight's dimensions are pinned.
#ifndef PN_PASSES_PAD_HISTORY_H
#define PN_PASSES_PAD_HISTORY_H

#include "passes/pad/dimensions.h"

enum { PN_FAMILIES = 1024, PN_RECENT_SIZES = 8 };

// What is known of a dimension. Those from PN_GUESSED on are padded.
typedef enum pn_variability { PN_FIXED, PN_VARIED, PN_GUESSED, PN_CHANGING } pn_variability;

// Graphs of one outline whose fixed dimensions are equal.
typedef struct pn_family {
    uint64_t outline, last_use;
    int count;
    int64_t *sizes; // of the latest
    pn_variability *variability;
    uint64_t *buckets; // the tight ones that each dimension has had
    int borrowings;    // how often it took a larger bucket than it needed
    int collisions;    // how often a fixed dimension changed within its bucket
    int steps;         // in how many steps it had new sizes
    int64_t last_step;
    uint64_t starts[2]; // the serials at which the graphs with its last two sizes began
} pn_family;

// It owns its families. Zeroed, it has seen nothing.
typedef struct pn_history {
    pn_family families[PN_FAMILIES];
    uint64_t uses;
    int64_t recent_sizes[PN_RECENT_SIZES], recent_count; // of changing dimensions
} pn_history;

// When a graph was recorded.
typedef struct pn_moment {
    uint64_t start; // the serial of its first computed value
    int64_t step;   // any number that changes whenever the program waits
} pn_moment;

// What the families of one outline have in common.
typedef struct pn_outline_record {
    int collisions, steps;
    int64_t last_step;
    // An input that is older than this outlived the outline's last change of size, as a weight
    // does.
    uint64_t oldest_recent_serial;
} pn_outline_record;

pn_outline_record pn_history_look_up(const pn_history *history, const pn_dimensions *d);

// What the graph itself says of a dimension.
typedef enum pn_clue {
    PN_NO_CLUE,
    PN_IS_OLD, // an input has it that may be a weight, or one of a data set that was uploaded whole
    PN_IS_PINNED,
    PN_IS_PADDED,
} pn_clue;

// Adds a graph to its family, which the caller borrows until the next call, and may teach more.
// `is_fresh` tells whether the family is new, or has a dimension that was not changing before.
pn_status pn_history_add(pn_history *history, const pn_dimensions *d, const pn_clue *clues,
                         pn_moment moment, pn_family **family, bool *is_fresh);

void pn_history_note_size(pn_history *history, int64_t size);
// Whether a changing dimension lately had this size, or one beside it.
bool pn_history_has_size_near(const pn_history *history, int64_t size);
void pn_history_free(pn_history *history);

#endif
