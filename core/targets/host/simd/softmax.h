// The softmax inside attention, on blocks of f32 scores. The table is static, and the loops only
// borrow memory. A score of minus infinity has no weight, and a NaN makes its whole query NaN.
#ifndef PN_HOST_SIMD_SOFTMAX_H
#define PN_HOST_SIMD_SOFTMAX_H

#include <float.h>
#include <stdint.h>

#include "targets/host/isa.h"

// The peak of no scores. It is finite, so that subtracting it from a masked score gives no NaN.
#define PN_NO_PEAK (-FLT_MAX)

// Rows that are `stride` apart, with one column for each query. Columns fill whole vectors.
typedef struct pn_query_columns {
    float *data;
    int64_t rows, columns, stride;
} pn_query_columns;

// A query's softmax so far: its greatest score, and the sum of its weights, e^(score - peak).
typedef struct pn_softmax_state {
    float *peaks, *totals;
} pn_softmax_state;

// Which weights of a block dropout drops, as the compound's expansion finds them.
typedef struct pn_dropout {
    const int32_t *seeds; // one for each column
    int64_t first_key, dropped;
} pn_dropout;

typedef struct pn_softmax_loops {
    // Turns the scores of more keys into weights, and rescales `sums`, the weighted sums of earlier
    // values, to the new peaks. `sums` may have no rows.
    void (*absorb)(pn_query_columns scores, pn_softmax_state state, pn_query_columns sums);
    // Divides `sums` by the totals, and turns each peak into a logsumexp. A query with no weight
    // gets zeros.
    void (*finish)(pn_softmax_state state, pn_query_columns sums);
    // Each query's mean gradient of a probability, which is the dot product of its output and that
    // output's gradient. The two are laid out alike.
    void (*expect)(float *expected, pn_query_columns out, const float *grad_out);
    // Turns scores into probabilities, and the gradients of those, which are laid out alike, into
    // `scale` times the scores'.
    void (*differentiate)(pn_query_columns scores, float *gradients, const float *logsumexp,
                          const float *expected, float scale);
    // Turns a dense run of one query's scores into weights, and sets its state afresh.
    void (*weigh_run)(float *scores, int64_t count, pn_softmax_state state);
    // Sets the dropped weights, or their gradients, to zero, and scales the others to make up.
    void (*drop)(pn_query_columns weights, pn_dropout dropout);
} pn_softmax_loops;

PN_ISA_DECLARE(pn_softmax_loops, pn_softmax_loops);

#endif
