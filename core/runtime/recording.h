// A recording: a captured graph, and the storages that its inputs and outputs stand for. It owns
// its graph and its arrays. That of a PN_CAPTURE_GRAPH also has a reference to each storage.
#ifndef PN_RUNTIME_RECORDING_H
#define PN_RUNTIME_RECORDING_H

#include "base/arena.h"
#include "runtime/capture.h"
#include "runtime/joining.h"

enum { PN_NONE = -1 };

// A storage that the capture met.
typedef struct pn_place {
    int64_t slot, bytes;
    int input;      // the first of a call's inputs that has it, or PN_NONE
    int parameter;  // the node that stands for its earlier contents, or PN_NONE
    int output;     // which of the graph's outputs it gets, or PN_NONE
    int copies;     // the place whose earlier contents it gets instead, or PN_NONE
    bool is_copied; // by another place
    bool is_pinned; // it is used whole or written, so an input cannot move in it
} pn_place;

static inline bool pn_place_is_written(const pn_place *place) {
    return place->output != PN_NONE || place->copies != PN_NONE;
}

// A node whose argument a replay patches: a view of a place, or the random bits of a generator.
typedef struct pn_patched_node {
    int node, owner;
} pn_patched_node;

typedef struct pn_recorded_input {
    int place; // PN_NONE if it has no storage
    int64_t position;
} pn_recorded_input;

typedef struct pn_recorded_output {
    int place; // PN_NONE if it was never written
    int64_t bytes;
} pn_recorded_output;

struct pn_recording {
    pn_capture_kind kind;
    pn_stream *stream;
    pn_graph *graph; // with the donations of the last replay
    uint64_t hash;
    pn_joined_graph joined;
    int64_t operators;
    double matmul_flops;

    pn_arena arena;
    int64_t *arguments; // one for each node
    int *input_places;  // one for each input of the graph
    int *output_nodes;  // one for each output of the graph
    int place_count, view_count, random_count, generator_count;
    pn_place *places;
    pn_patched_node *views, *randoms;
    pn_draws *draws;

    // Of a call.
    int input_count, output_count;
    pn_recorded_input *inputs;
    pn_recorded_output *outputs;
};

// After this the capture can only be closed. The caller frees `*recording`. Its places' slots hold
// good only until the capture is closed, unless the caller retains them.
pn_status pn_recording_create(pn_capture *capture, pn_recording **recording);
// Refuses if the call used a storage that is neither an input nor new, or has an output that is not
// new.
pn_status pn_recording_describe_call(pn_recording *recording, const pn_capture *capture,
                                     const void *const *outputs, int count);
void pn_recording_free(pn_recording *recording);

#endif
