// Recordings: the primitives that a series of operators recorded, kept so that they can be recorded
// again, on other tensors of the same layouts, without the operators.
#ifndef PONTE_RECORDING_H
#define PONTE_RECORDING_H

#include "ponte/operator.h"

PN_BEGIN_API

typedef struct pn_recording pn_recording;
typedef struct pn_replay pn_replay;

// Where an input tensor's first element is. `address` is its storage's.
typedef struct pn_anchor {
    const void *address;
    int64_t offset_bytes;
} pn_anchor;

// From now on, notes what the calling thread records on `device`. Unless `pins_offsets`, an input
// that is only read may lie elsewhere in its storage at a replay. A device has one recorder at a
// time, and refuses another. On success the caller must end it, and owns `*recording`.
pn_status pn_recording_begin(int device, const pn_anchor *inputs, int input_count,
                             bool pins_offsets, pn_generator generator, pn_recording **recording);
// `outputs` are the new storages to give back at a replay. It refuses if the operators did what a
// replay would not: read from the device, upload, or use a tensor that was not an input.
pn_status pn_recording_end(pn_recording *recording, const void *const *outputs, int output_count,
                           pn_generator generator);
// Accepts NULL.
void pn_recording_destroy(pn_recording *recording);

// How many uploads and reads the calling thread has made. A recording can hold neither.
int64_t pn_transfer_count(void);

bool pn_recording_writes(const pn_recording *recording, int input);
// How far a replay moves the generator's counter.
uint64_t pn_recording_draws(const pn_recording *recording);

// The caller vouches for the inputs' dtypes, sizes and strides. This refuses if they alias
// otherwise than the recorded ones did, or lie where those could not have. From here on, only the
// inputs that are written need stay alive. On success the caller must run `*replay`.
pn_status pn_replay_bind(const pn_recording *recording, const pn_anchor *inputs,
                         pn_replay **replay);
// Frees `replay`. On success the caller frees each of `outputs`.
pn_status pn_replay_run(pn_replay *replay, pn_generator generator, void **outputs);

// Around the operators of one graph, or its replay, for a target that compiles slowly. It then gets
// them apart from their neighbours, and in one program unless they are very many.
pn_status pn_section_begin(int device, int operator_count);
pn_status pn_section_end(int device, int operator_count);

PN_END_API
#endif
