// Making a recording. Operators run as they always do, cuts included, and each new value is copied
// as it is committed. A mark on a value says which item it is, and one on a storage which input.
#include "runtime/recording.h"

#include <limits.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"

// Each survey has this many marks to itself.
static const uint64_t marks_apart = (uint64_t)INT_MAX + 1;

static int position_of(uint64_t mark, uint64_t first_mark) {
    return mark - first_mark < marks_apart ? (int)(mark - first_mark) : PN_NO_ITEM;
}

// Gives the first of the inputs that this was asked about.
static int claim(uint64_t *mark, uint64_t first_mark, int input) {
    if (position_of(*mark, first_mark) == PN_NO_ITEM) *mark = first_mark + (uint64_t)input;
    return position_of(*mark, first_mark);
}

void pn_survey(pn_storages *table, const pn_anchor *inputs, int count, pn_surveyed *found,
               uint64_t *first_mark) {
    if (table->recorder) table->recorder->is_spoiled = true;
    *first_mark = table->last_mark += marks_apart;
    for (int i = 0; i < count; i++) {
        int64_t start;
        pn_storage *storage = pn_storage_at(table, inputs[i].address, &start);
        found[i] = (pn_surveyed){.same_storage = i, .same_value = i};
        if (!storage) continue;
        found[i].value = storage->value;
        found[i].storage_bytes = storage->bytes;
        found[i].position = start + inputs[i].offset_bytes;
        found[i].same_storage = claim(&storage->mark, *first_mark, i);
        if (storage->value) found[i].same_value = claim(&storage->value->mark, *first_mark, i);
    }
}

static pn_status add_words(pn_recording *r, const int64_t *words, int count) {
    PN_TRY(pn_list_reserve(&r->words, count));
    for (int i = 0; i < count; i++)
        r->words.items[r->words.count++] = words[i];
    return PN_OK;
}

// Its operands are left to the caller.
static pn_status add_item(pn_recording *r, const pn_value *value) {
    if (r->items.count == INT_MAX) return pn_out_of_memory();
    PN_TRY(pn_list_reserve(&r->items, 1));
    r->items.items[r->items.count++] = (pn_item){.primitive = value->primitive,
                                                 .variant = value->variant,
                                                 .dtype = value->dtype,
                                                 .rank = value->rank,
                                                 .attribute_words = value->attribute_words,
                                                 .operand_count = value->operand_count,
                                                 .last_operator = (int)r->operators.count,
                                                 .first_word = r->words.count,
                                                 .argument = value->argument};
    PN_TRY(add_words(r, value->sizes, value->rank));
    return add_words(r, value->attributes, value->attribute_words);
}

static pn_status add_inputs(pn_recording *r, const pn_surveyed *found, int count, bool are_pinned) {
    PN_TRY(pn_list_reserve(&r->inputs, count));
    for (int i = 0; i < count; i++) {
        r->inputs.items[r->inputs.count++] = (pn_recorded_input){found[i], .is_pinned = are_pinned};
        PN_TRY(add_item(r, found[i].value ? found[i].value : pn_placeholder()));
    }
    return PN_OK;
}

pn_status pn_recorder_start(pn_recording *r, pn_storages *table, const pn_anchor *inputs, int count,
                            bool pins_offsets) {
    pn_surveyed *found = calloc((size_t)count + 1, sizeof *found);
    if (!found) return pn_out_of_memory();
    pn_survey(table, inputs, count, found, &r->first_mark);
    pn_status status = add_inputs(r, found, count, pins_offsets);
    free(found);
    r->thread = pthread_self();
    if (status == PN_OK) table->recorder = r;
    return status;
}

// Keeps `value` until the operator that is being noted. `is_whole` unless only a part is read.
static pn_status use(pn_recording *r, const pn_value *value, bool is_whole, int *item) {
    *item = position_of(value->mark, r->first_mark);
    if (*item == PN_NO_ITEM) return pn_fail(PN_REFUSED, "a value comes from outside the recording");
    r->items.items[*item].last_operator = (int)r->operators.count;
    if (is_whole && *item < r->inputs.count) r->inputs.items[*item].is_pinned = true;
    return PN_OK;
}

// A view of all of its base could not move, even if the input that it came from did.
static bool is_part(const pn_value *value) {
    return value->primitive == PN_READ &&
           pn_extent(value->rank, value->sizes, value->attributes) < value->operands[0]->count;
}

static pn_status note_value(pn_recording *r, pn_value *value) {
    value->mark = r->first_mark + (uint64_t)r->items.count;
    PN_TRY(add_item(r, value));
    r->most_operands = (int)pn_greatest(r->most_operands, value->operand_count);
    for (int i = 0; i < value->operand_count; i++) {
        int operand;
        PN_TRY(use(r, value->operands[i], !is_part(value), &operand));
        PN_TRY(add_words(r, &(int64_t){operand}, 1));
        if (value->primitive != PN_RANDOM_BITS) continue;
        pn_item *state = &r->items.items[operand];
        state->role = i == 0 ? PN_SEED : PN_COUNTER;
        state->argument = (int64_t)((uint64_t)state->argument - r->generator.counter);
    }
    return PN_OK;
}

static pn_status note_store(pn_recording *r, const pn_storage *storage) {
    pn_recorded_store store = {position_of(storage->mark, r->first_mark)};
    if (store.input == PN_NO_ITEM) return PN_OK;
    r->inputs.items[store.input].is_written = r->inputs.items[store.input].is_pinned = true;
    PN_TRY(use(r, storage->value, true, &store.item));
    PN_TRY(pn_list_reserve(&r->stores, 1));
    r->stores.items[r->stores.count++] = store;
    return PN_OK;
}

static pn_status note_operator(pn_recording *r, const pn_storages *table, const pn_builder *b) {
    pn_value *fresh = NULL;
    for (int i = 0; i < b->fresh_count; i++)
        fresh = fresh ? fresh->previous : b->last;
    for (; fresh; fresh = fresh->next)
        PN_TRY(note_value(r, fresh));
    for (int64_t i = 0; i < table->journal.count; i++)
        PN_TRY(note_store(r, &table->slots.items[table->journal.items[i].slot]));
    PN_TRY(pn_list_reserve(&r->operators, 1));
    r->operators.items[r->operators.count++] =
        (pn_recorded_operator){b->origin, (int)r->items.count, (int)r->stores.count, PN_NO_ITEM};
    return PN_OK;
}

void pn_recorder_note(pn_recording *r, const pn_storages *table, const pn_builder *b) {
    if (r->is_spoiled || !pthread_equal(r->thread, pthread_self())) return;
    r->is_spoiled = note_operator(r, table, b) != PN_OK;
}

static pn_status add_output(pn_recording *r, pn_storages *table, const void *address) {
    int64_t start = 0;
    const pn_storage *storage = pn_storage_at(table, address, &start);
    pn_recorded_output output = {PN_NO_ITEM, storage ? storage->bytes : 0};
    if (start != 0 || (storage && position_of(storage->mark, r->first_mark) != PN_NO_ITEM))
        return pn_fail(PN_REFUSED, "an output is not a new storage");
    if (storage && storage->value) PN_TRY(use(r, storage->value, true, &output.item));
    PN_TRY(pn_list_reserve(&r->outputs, 1));
    r->outputs.items[r->outputs.count++] = output;
    return PN_OK;
}

pn_status pn_recorder_stop(pn_recording *r, pn_storages *table, const void *const *outputs,
                           int count, pn_generator generator) {
    table->recorder = NULL;
    if (r->is_spoiled || generator.seed != r->generator.seed)
        return pn_fail(PN_REFUSED, "the operators did more than record");
    r->draws = generator.counter - r->generator.counter;
    for (int i = 0; i < count; i++)
        PN_TRY(add_output(r, table, outputs[i]));
    for (int i = 0; i < r->items.count; i++) {
        pn_item *item = &r->items.items[i];
        if (item->last_operator == r->operators.count) continue;
        item->next_release = r->operators.items[item->last_operator].first_release;
        r->operators.items[item->last_operator].first_release = i;
    }
    return PN_OK;
}

void pn_recording_destroy(pn_recording *r) {
    if (!r) return;
    free(r->inputs.items);
    free(r->items.items);
    free(r->words.items);
    free(r->operators.items);
    free(r->stores.items);
    free(r->outputs.items);
    free(r);
}

bool pn_recording_writes(const pn_recording *r, int input) {
    return r->inputs.items[input].is_written;
}

uint64_t pn_recording_draws(const pn_recording *r) { return r->draws; }
