// An array goes through the slots a round at a time. Each rank reduces only its own part of a
// round, and an all-reduce then hands that part round while it is still in the cache.
#include <string.h>

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/neighbors.h"
#include "targets/host/simd/loops.h"

enum { STRIP = 1024 }; // elements

typedef struct session {
    pn_neighbors *n;
    const pn_shared_call *call;
    int64_t width;   // of an element
    int64_t portion; // the elements that a slot has for each rank
    uint64_t purpose;
    pn_map_loop *combine, *widen, *narrow; // the last two are NULL for a math dtype
} session;

static pn_status meet(const session *s) {
    return pn_neighbors_meet(s->n, s->purpose, s->call->timeout_nanoseconds);
}

static void choose_loops(session *s) {
    static const pn_map_op of_numbers[] = {PN_ADD, PN_MUL, PN_MAX, PN_MIN, PN_AND, PN_OR, PN_XOR};
    static const pn_map_op of_bools[] = {PN_OR, PN_AND, PN_OR, PN_AND, PN_AND, PN_OR, PN_XOR};
    pn_dtype dtype = s->call->dtype, math = pn_math_dtype(dtype);
    pn_map_op op = (dtype == PN_BOOL ? of_bools : of_numbers)[s->call->reduction];
    s->combine = PN_ISA_SELECT(pn_map_loops)->map[op][math];
    if (math == dtype) return;
    s->widen = PN_ISA_SELECT(pn_convert_loops)->convert[math][dtype];
    s->narrow = PN_ISA_SELECT(pn_convert_loops)->convert[dtype][math];
}

// `own` is this rank's elements, and the others' are in their slots. `out` may be `own`.
static void fold(const session *s, const char *own, char *out, int64_t count) {
    const pn_neighbors *n = s->n;
    int64_t total[STRIP], next[STRIP];
    for (int64_t done = 0; done < count; done += STRIP) {
        int64_t length = pn_least(STRIP, count - done), at = done * s->width;
        pn_span pair[2] = {{NULL}};
        for (int rank = 0; rank < n->size; rank++) {
            pn_span *x = &pair[rank > 0];
            x->data = at + (rank == n->rank
                                ? own
                                : pn_neighbors_slot(n, rank) + n->rank * s->portion * s->width);
            if (s->widen) {
                s->widen(rank ? next : total, x, length, NULL);
                x->data = rank ? next : total;
            }
            if (rank == 0) continue;
            bool is_last = rank == n->size - 1 && !s->narrow;
            s->combine(is_last ? out + at : (char *)total, pair, length, NULL);
            pair[0].data = total;
        }
        if (s->narrow) s->narrow(out + at, pair, length, NULL);
    }
}

static void offer(const session *s, int rank, const char *elements, int64_t count) {
    if (rank != s->n->rank && count > 0)
        memcpy(pn_neighbors_own_slot(s->n) + rank * s->portion * s->width, elements,
               (size_t)(count * s->width));
}

static int64_t clamp(int64_t count, int64_t most) { return pn_greatest(0, pn_least(count, most)); }

static pn_status all_reduce_round(const session *s, const char *in, char *out, int64_t count) {
    const pn_neighbors *n = s->n;
    int64_t part = pn_divide_up(count, n->size), step = part * s->width;
    for (int rank = 0; rank * part < count; rank++)
        offer(s, rank, in + rank * step, clamp(count - rank * part, part));
    PN_TRY(meet(s));
    int64_t own = clamp(count - n->rank * part, part);
    if (own > 0) fold(s, in + n->rank * step, pn_neighbors_own_slot(n), own);
    PN_TRY(meet(s));
    for (int rank = 0; rank * part < count; rank++)
        memcpy(out + rank * step, pn_neighbors_slot(n, rank),
               (size_t)(clamp(count - rank * part, part) * s->width));
    return PN_OK;
}

static pn_status all_reduce(const session *s) {
    const pn_shared_call *call = s->call;
    int64_t round = s->portion * s->n->size;
    for (int64_t done = 0; done < call->count; done += round)
        PN_TRY(all_reduce_round(s, (const char *)call->input + done * s->width,
                                (char *)call->output + done * s->width,
                                pn_least(round, call->count - done)));
    return PN_OK;
}

static pn_status reduce_scatter(const session *s) {
    const pn_shared_call *call = s->call;
    int64_t longest = 0;
    for (int rank = 0; rank < s->n->size; rank++)
        longest = pn_greatest(longest, call->parts[rank]);
    for (int64_t done = 0; done < longest; done += s->portion) {
        const char *part = call->input, *own = NULL;
        for (int rank = 0; rank < s->n->size; part += call->parts[rank++] * s->width) {
            if (done >= call->parts[rank]) continue;
            offer(s, rank, part + done * s->width, pn_least(call->parts[rank] - done, s->portion));
            if (rank == s->n->rank) own = part + done * s->width;
        }
        PN_TRY(meet(s));
        if (own)
            fold(s, own, (char *)call->output + done * s->width,
                 pn_least(call->parts[s->n->rank] - done, s->portion));
    }
    return PN_OK;
}

static pn_status all_gather(const session *s) {
    int64_t bytes = s->call->count * s->width;
    for (int64_t done = 0; done < bytes; done += PN_SLOT_BYTES) {
        size_t length = (size_t)pn_least(PN_SLOT_BYTES, bytes - done);
        memcpy(pn_neighbors_own_slot(s->n), (const char *)s->call->input + done, length);
        PN_TRY(meet(s));
        for (int rank = 0; rank < s->n->size; rank++)
            memcpy((char *)s->call->output + rank * bytes + done, pn_neighbors_slot(s->n, rank),
                   length);
    }
    return PN_OK;
}

pn_status pn_neighbors_communicate(pn_neighbors *n, const pn_shared_call *call) {
    int64_t width = pn_dtype_size(call->dtype);
    uint64_t purpose = pn_hash_add(pn_hash_add(call->kind, call->reduction), call->dtype);
    session s = {n, call, width, PN_SLOT_BYTES / width / n->size,
                 pn_hash_add(purpose, (uint64_t)call->count)};
    if (call->kind == PN_ALL_GATHER) return all_gather(&s);
    choose_loops(&s);
    if (!s.combine || n->size < 2 || s.portion == 0)
        return pn_fail(PN_REFUSED, "shared memory cannot reduce such tensors over %d ranks",
                       n->size);
    if (call->kind == PN_ALL_REDUCE) return all_reduce(&s);
    s.purpose =
        pn_hash_add(s.purpose, pn_hash_bytes(call->parts, n->size * (int64_t)sizeof(int64_t)));
    return reduce_scatter(&s);
}
