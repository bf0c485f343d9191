// What a recording holds, for the recorder that fills it and the replay that reads it. It owns its
// lists, and holds no value or storage: it names them by their positions among its items.
#ifndef PN_RUNTIME_RECORDING_H
#define PN_RUNTIME_RECORDING_H

#include <pthread.h>

#include "ponte/recording.h"
#include "runtime/storage.h"

enum { PN_NO_ITEM = -1 };

// An input, as a survey found it.
typedef struct pn_surveyed {
    pn_value *value;                 // borrowed; NULL if it has none
    int same_storage, same_value;    // the first input that has them
    int64_t storage_bytes, position; // of its first element, in bytes
} pn_surveyed;

typedef struct pn_recorded_input {
    pn_surveyed found; // whose value is only good for telling NULL from not
    bool is_written;
    bool is_pinned; // its value is used whole, so it cannot move or change shape
} pn_recorded_input;

// A value. The first items are the inputs' values.
typedef struct pn_item {
    pn_primitive primitive;
    int variant;
    pn_dtype dtype;
    int rank, attribute_words, operand_count;
    enum { PN_FIXED, PN_SEED, PN_COUNTER } role; // of `argument`; a counter is relative
    int last_operator, next_release;
    int64_t first_word; // of its sizes, then its attributes, then its operands' items
    int64_t argument;
} pn_item;

typedef struct pn_recorded_operator {
    const char *origin;
    int item_end, store_end, first_release;
} pn_recorded_operator;

typedef struct pn_recorded_store {
    int input, item;
} pn_recorded_store;

typedef struct pn_recorded_output {
    int item;
    int64_t bytes;
} pn_recorded_output;

struct pn_recording {
    int device, most_operands;
    PN_LIST(pn_recorded_input) inputs;
    PN_LIST(pn_item) items;
    PN_LIST(int64_t) words;
    PN_LIST(pn_recorded_operator) operators;
    PN_LIST(pn_recorded_store) stores;
    PN_LIST(pn_recorded_output) outputs;
    uint64_t draws;

    // Only while it is being made.
    pthread_t thread;
    uint64_t first_mark;
    pn_generator generator;
    bool is_spoiled;
};

// Looks at the inputs' storages and values, and marks each with `*first_mark` plus the position of
// the first input that has it. That spoils a recording that is being made.
void pn_survey(pn_storages *table, const pn_anchor *inputs, int count, pn_surveyed *found,
               uint64_t *first_mark);

// Nothing may be pending, so that no lowering can see through an input.
pn_status pn_recorder_start(pn_recording *recording, pn_storages *table, const pn_anchor *inputs,
                            int count, bool pins_offsets);
// Call with each operator's fresh values and stores, before they are committed.
void pn_recorder_note(pn_recording *recording, const pn_storages *table, const pn_builder *b);
pn_status pn_recorder_stop(pn_recording *recording, pn_storages *table, const void *const *outputs,
                           int count, pn_generator generator);

// The caller releases `*replay`.
pn_status pn_replay_create(const pn_recording *recording, pn_storages *table,
                           const pn_anchor *inputs, pn_replay **replay);
const pn_recording *pn_replay_recording(const pn_replay *replay);
// Operators are replayed in order, and then the outputs are made.
pn_status pn_replay_operator(pn_replay *replay, int index, pn_generator generator,
                             pn_storages *table, pn_builder *b);
pn_status pn_replay_outputs(pn_replay *replay, pn_storages *table, pn_builder *b, void **outputs);
void pn_replay_release(pn_replay *replay, pn_builder *b);

#endif
