// Between a jagged tensor's rows, which lie sequence after sequence, and a batch that is padded to
// one length. Either way is one gather.
#include "ops/indexing/indices.h"

// Where each sequence starts, and then where the last ends.
static pn_value *offsets_at(pn_call *c, int i) {
    const pn_arg *list = &c->args[i];
    if (list->kind != PN_ARG_LIST || list->count != 1)
        return pn_refuse(c->b, "there must be one jagged dimension");
    pn_value *offsets = pn_value_of(c, &list->items[0]);
    if (offsets->rank != 1 || offsets->count == 0 ||
        (offsets->dtype != PN_I32 && offsets->dtype != PN_I64))
        return pn_refuse(c->b, "not a vector of offsets");
    return pn_convert(c->b, offsets, PN_I64);
}

// Offsets that rise to at most `rows`, and that `also` holds for.
static pn_value *checked_offsets(pn_builder *b, pn_value *offsets, int64_t rows, pn_value *also) {
    static const pn_check fitting = {PN_FAILED, "a jagged tensor's offset cannot be ",
                                     ", given the others and the size of its data"};
    pn_value *floors[] = {pn_zeros(b, PN_I64, PN_SIZES(1)),
                          pn_slice(b, offsets, 0, 0, offsets->count - 1)};
    pn_value *rises = pn_ge(b, offsets, pn_concatenate(b, 2, floors, 0));
    pn_value *fits = pn_and(b, rises, pn_le(b, offsets, pn_position(b, rows)));
    return pn_checked(b, offsets, also ? pn_and(b, fits, also) : fits, &fitting);
}

// (values, offsets, max_lengths, padding_value). A longer sequence is cut short.
static void pad(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *values = pn_tensor_at(c, 0), *offsets = offsets_at(c, 1);
    int64_t length;
    pn_integers_at(c, 2, 1, &length);
    pn_value *padding = pn_filler_at(c, 3, values->dtype);
    if (values->rank == 0 || values->rank == PN_MAX_RANK || length < 0)
        pn_refuse(b, "the values cannot be padded");
    if (b->status != PN_OK) return;
    int64_t rows = values->sizes[0], batch = offsets->count - 1;
    offsets = pn_unsqueeze(b, checked_offsets(b, offsets, rows, NULL), 1);
    pn_value *sources = pn_add(b, pn_slice(b, offsets, 0, 0, batch), pn_iota(b, length));
    pn_value *is_real = pn_lt(b, sources, pn_slice(b, offsets, 0, 1, batch));
    // The padding is one more row, so that there is always one to take.
    int64_t sizes[PN_MAX_RANK] = {1};
    for (int i = 1; i < values->rank; i++)
        sizes[i] = values->sizes[i];
    pn_value *pieces[] = {values, pn_broadcast(b, padding, values->rank, sizes)};
    pn_return(c, pn_gather(b, pn_concatenate(b, 2, pieces, 0), 0,
                           pn_select(b, is_real, sources, pn_position(b, rows))));
}

// (dense, offsets, total_L)
static void unpad(pn_call *c) {
    pn_builder *b = c->b;
    pn_value *dense = pn_tensor_at(c, 0), *offsets = offsets_at(c, 1);
    if (dense->rank < 2 || dense->sizes[0] != offsets->count - 1)
        pn_refuse(b, "the offsets do not match the batch");
    if (b->status != PN_OK) return;
    int64_t batch = dense->sizes[0], length = dense->sizes[1];
    pn_value *end = pn_slice(b, offsets, 0, batch, 1);
    int64_t rows = pn_is_given(c, 2) ? pn_integer_at(c, 2, 0) : pn_read_now(c, end);
    if (rows < 0 || rows > batch * length) pn_refuse(b, "the batch does not hold so many rows");
    if (b->status != PN_OK) return;

    pn_value *starts_at_zero = pn_eq(b, pn_slice(b, offsets, 0, 0, 1), pn_position(b, 0));
    pn_value *fits[] = {starts_at_zero,
                        pn_le(b, pn_differences(b, offsets), pn_position(b, length))};
    pn_value *covers = pn_eq(b, end, pn_position(b, rows));
    offsets = checked_offsets(b, offsets, rows, pn_and(b, pn_concatenate(b, 2, fits, 0), covers));
    pn_value *owners = pn_count_passed(b, pn_slice(b, offsets, 0, 1, batch), rows);
    pn_value *places = pn_sub(b, pn_iota(b, rows), pn_gather(b, offsets, 0, owners));
    pn_value *sources = pn_add(b, pn_mul(b, owners, pn_position(b, length)), places);
    int64_t sizes[PN_MAX_RANK] = {batch * length};
    for (int i = 2; i < dense->rank; i++)
        sizes[i - 1] = dense->sizes[i];
    pn_return(c, pn_gather(b, pn_reshape(b, dense, dense->rank - 1, sizes), 0, sources));
}

const pn_operator pn_jagged_operators[] = {
    {"_jagged_to_padded_dense_forward", pad},
    {"_padded_dense_to_jagged_forward", unpad},
    {0},
};
