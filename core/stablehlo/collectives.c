// A program with collectives is compiled for several replicas, and each rank runs one of them.
#include "stablehlo/translate.h"

#include "base/integer.h"
#include "ir/group.h"

static void put_groups(hlo_writer *w, const pn_group *group) {
    int rows = group->replica_count / group->size;
    pn_put(&w->body, "replica_groups = dense<[");
    for (int64_t row = 0; row < rows; row++) {
        pn_put(&w->body, "%s[", row ? ", " : "");
        pn_put_integers(&w->body, group->size, group->replica_groups + row * group->size);
        pn_put(&w->body, "]");
    }
    pn_put(&w->body, "]> : tensor<%dx%dxi64>}", rows, group->size);
}

static hlo_term reduce(hlo_writer *w, const pn_value *node, hlo_term x) {
    const pn_collective *collective = node->attributes;
    bool scatters = node->variant == PN_REDUCE_SCATTER;
    hlo_begin(w, scatters ? "reduce_scatter" : "all_reduce", 1, &x);
    hlo_region(w, hlo_fold_name((pn_fold)collective->fold), x.dtype);
    pn_put(&w->body, " {%s", scatters ? "scatter_dimension = 0 : i64, " : "");
    put_groups(w, collective->group);
    return hlo_end(w, hlo_type(x.dtype, 1, node->sizes));
}

static hlo_term all_gather(hlo_writer *w, const pn_group *group, hlo_term x) {
    hlo_begin(w, "all_gather", 1, &x);
    pn_put(&w->body, " {all_gather_dim = 0 : i64, ");
    put_groups(w, group);
    return hlo_end_move(w, hlo_type(x.dtype, 1, &(int64_t){x.sizes[0] * group->size}), 0, 1);
}

static hlo_term all_to_all(hlo_writer *w, const pn_group *group, hlo_term x) {
    hlo_begin(w, "all_to_all", 1, &x);
    pn_put(&w->body,
           " {split_dimension = 0 : i64, concat_dimension = 0 : i64, split_count = %d : i64, ",
           group->size);
    put_groups(w, group);
    return hlo_end_move(w, x, 0, 1);
}

// Not every plugin has collective_broadcast. The root deals its elements out, and all gather them:
// that sends no more than a sum with zeros would, and keeps every bit.
static hlo_term broadcast(hlo_writer *w, const pn_collective *collective, hlo_term x) {
    const pn_group *group = collective->group;
    int64_t count = x.sizes[0], part = pn_divide_up(count, group->size);
    x = hlo_pad(w, x, hlo_integer(w, x, 0), 0, 0, part * group->size - count, 0);
    x = hlo_slice(w, all_to_all(w, group, x), 0, collective->source * part, part, 1);
    return hlo_slice(w, all_gather(w, group, x), 0, 0, count, 1);
}

// Its program has two replicas: the source, and the destination.
static hlo_term send(hlo_writer *w, hlo_term x) {
    hlo_begin(w, "collective_permute", 1, &x);
    pn_put(&w->body, " {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}");
    return hlo_end_move(w, x, 0, 1);
}

hlo_term hlo_translate_collective(hlo_writer *w, const pn_value *node) {
    const pn_collective *collective = node->attributes;
    hlo_term x = hlo_operand(w, node, 0);
    switch ((pn_collective_kind)node->variant) {
    case PN_ALL_GATHER: return all_gather(w, collective->group, x);
    case PN_ALL_TO_ALL: return all_to_all(w, collective->group, x);
    case PN_BROADCAST: return broadcast(w, collective, x);
    case PN_SEND: return send(w, x);
    default: return reduce(w, node, x);
    }
}
