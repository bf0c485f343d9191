// Replaying a recording. Its values join the pending graph, an operator at a time, and each is held
// until its last use. So the cuts, the fusion and the updates in place are those of eager mode, and
// reach across the recording's edges.
#include "runtime/recording.h"

#include <stdlib.h>

#include "base/status.h"
#include "ir/build.h"

typedef struct bound_input {
    const void *address;
    int64_t shift; // from where it lay in the recording, in bytes
} bound_input;

// One allocation, with its arrays behind it.
struct pn_replay {
    const pn_recording *recording;
    pn_surveyed *found;
    bound_input *inputs;
    pn_value **values; // one for each item, while it is held
    pn_value **operands;
};

static bool is_like_recorded(const pn_replay *replay, int i) {
    const pn_recording *r = replay->recording;
    const pn_recorded_input *input = &r->inputs.items[i];
    const pn_surveyed *was = &input->found, *is = &replay->found[i];
    const pn_item *item = &r->items.items[i];
    const int64_t *sizes = r->words.items + item->first_word, shift = replay->inputs[i].shift;
    if (is->same_storage != was->same_storage || is->same_value != was->same_value ||
        is->storage_bytes != was->storage_bytes || !is->value != !was->value ||
        shift != replay->inputs[is->same_storage].shift ||
        shift != replay->inputs[is->same_value].shift || (input->is_pinned && shift != 0))
        return false;
    if (!is->value) return true;
    if (is->value->dtype != item->dtype || shift % pn_dtype_size(item->dtype) != 0) return false;
    return input->is_pinned ? pn_has_shape(is->value, item->rank, sizes)
                            : is->value->count == pn_product(sizes, item->rank);
}

static pn_replay *allocate(const pn_recording *r) {
    size_t inputs = (size_t)r->inputs.count, pointers = (size_t)(r->items.count + r->most_operands);
    pn_replay *replay = calloc(1, sizeof *replay + pointers * sizeof(pn_value *) +
                                      inputs * (sizeof(pn_surveyed) + sizeof(bound_input)));
    if (!replay) return NULL;
    replay->recording = r;
    replay->found = (pn_surveyed *)(replay + 1);
    replay->inputs = (bound_input *)(replay->found + inputs);
    replay->values = (pn_value **)(replay->inputs + inputs);
    replay->operands = replay->values + r->items.count;
    return replay;
}

pn_status pn_replay_create(const pn_recording *r, pn_storages *table, const pn_anchor *inputs,
                           pn_replay **made) {
    pn_replay *replay = allocate(r);
    if (!replay) return pn_out_of_memory();
    pn_survey(table, inputs, (int)r->inputs.count, replay->found, &(uint64_t){0});
    for (int i = 0; i < r->inputs.count; i++) {
        int64_t shift = replay->found[i].position - r->inputs.items[i].found.position;
        replay->inputs[i] = (bound_input){inputs[i].address, shift};
        if (is_like_recorded(replay, i)) continue;
        free(replay);
        return pn_fail(PN_REFUSED, "an input differs from the recording's");
    }
    for (int i = 0; i < r->inputs.count; i++)
        if (replay->found[i].value) replay->values[i] = pn_value_hold(replay->found[i].value);
    *made = replay;
    return PN_OK;
}

const pn_recording *pn_replay_recording(const pn_replay *replay) { return replay->recording; }

static pn_value *remake(const pn_replay *replay, const pn_item *item, pn_generator generator,
                        pn_builder *b) {
    const pn_recording *r = replay->recording;
    const int64_t *sizes = r->words.items + item->first_word, *attributes = sizes + item->rank;
    const int64_t *operands = attributes + item->attribute_words;
    for (int i = 0; i < item->operand_count; i++)
        replay->operands[i] = replay->values[operands[i]];
    int64_t argument = item->argument;
    if (item->role == PN_SEED) argument = (int64_t)generator.seed;
    if (item->role == PN_COUNTER) argument = (int64_t)(generator.counter + (uint64_t)argument);
    if (item->primitive == PN_READ && operands[0] < r->inputs.count) {
        int64_t shift = replay->inputs[operands[0]].shift / pn_dtype_size(item->dtype);
        return pn_read(b, replay->operands[0], argument + shift, item->rank, sizes, attributes);
    }
    return pn_record(b, &(pn_value){.primitive = item->primitive,
                                    .variant = item->variant,
                                    .dtype = item->dtype,
                                    .rank = item->rank,
                                    .sizes = sizes,
                                    .attributes = attributes,
                                    .attribute_words = item->attribute_words,
                                    .operand_count = item->operand_count,
                                    .operands = replay->operands,
                                    .argument = argument});
}

static void release(pn_replay *replay, int item, pn_builder *b) {
    pn_value_release(b, replay->values[item]);
    replay->values[item] = NULL;
}

pn_status pn_replay_operator(pn_replay *replay, int index, pn_generator generator,
                             pn_storages *table, pn_builder *b) {
    const pn_recording *r = replay->recording;
    const pn_recorded_operator *op = &r->operators.items[index];
    b->origin = op->origin;
    for (int i = index ? op[-1].item_end : (int)r->inputs.count; i < op->item_end; i++) {
        pn_value *value = remake(replay, &r->items.items[i], generator, b);
        if (b->status != PN_OK) return pn_storages_commit(table, b);
        replay->values[i] = pn_value_hold(value);
    }
    for (int i = index ? op[-1].store_end : 0; i < op->store_end; i++) {
        pn_recorded_store store = r->stores.items[i];
        pn_storage_assign(table, b, replay->inputs[store.input].address,
                          replay->values[store.item]);
    }
    PN_TRY(pn_storages_commit(table, b));
    for (int i = op->first_release; i != PN_NO_ITEM; i = r->items.items[i].next_release)
        release(replay, i, b);
    return PN_OK;
}

pn_status pn_replay_outputs(pn_replay *replay, pn_storages *table, pn_builder *b, void **outputs) {
    const pn_recording *r = replay->recording;
    int made = 0;
    for (; made < r->outputs.count && b->status == PN_OK; made++) {
        pn_recorded_output output = r->outputs.items[made];
        b->status = pn_storage_create(table, b, output.bytes, &outputs[made]);
        if (output.item != PN_NO_ITEM)
            pn_storage_assign(table, b, outputs[made], replay->values[output.item]);
    }
    pn_status status = pn_storages_commit(table, b);
    while (status != PN_OK && made > 0)
        pn_storage_destroy(table, b, outputs[--made]);
    return status;
}

void pn_replay_release(pn_replay *replay, pn_builder *b) {
    for (int i = 0; i < replay->recording->items.count; i++)
        release(replay, i, b);
    free(replay);
}
