// The strip machine: an interpreter whose registers are strips small enough for the L1 cache, and
// whose instructions are precompiled SIMD loops. A program computes a flat range of elements, a
// strip at a time, and may end by folding them or by writing them through a view.
#ifndef PN_HOST_STRIP_H
#define PN_HOST_STRIP_H

#include "targets/host/frame.h"
#include "targets/host/simd/chain.h"
#include "targets/host/walk.h"

enum { PN_STRIP_BYTES = 4096, PN_MAX_INSTRUCTIONS = 4 * PN_MAX_FUSED_NODES };

typedef enum pn_opcode {
    PN_LOAD_DENSE,
    PN_LOAD_UNIFORM,
    PN_LOAD_TABLE, // all of an array, for a PN_LOOK_UP
    PN_LOAD_STRIDED,
    PN_MAKE_IOTA,
    PN_MAKE_RANDOM,
    PN_LOOK_UP,
    PN_APPLY,
    PN_CHAINED, // it runs with the rest of its chain, when the last of them is reached
} pn_opcode;

typedef struct pn_instruction {
    pn_opcode opcode;
    int node;
    int element_bytes;
    int input_count, inputs[3]; // earlier instructions
    int chain_start;            // of the chain that spans it, or else its own position
    int strip;                  // its register, unless it is stored or reads memory where it lies
    bool is_stored, is_banded;
    int donor;      // a node whose memory the stored result may take over, or PN_NO_NODE
    int prefetches; // the instruction whose next strip this one's loop asks for, or -1
    union {
        pn_map_loop *loop;
        const pn_chain *chain; // or NULL, for any but the last
        const pn_walk *walk;
        int64_t table_size;
    };
} pn_instruction;

static inline bool pn_is_load(const pn_instruction *instruction) {
    return instruction->opcode <= PN_LOAD_STRIDED;
}

// Lives in its plan's arena.
typedef struct pn_strip_program {
    int64_t count;
    int64_t strip_length;
    int64_t row_length; // strips are cut at its multiples, so that strided rows are read in place
    pn_bands bands;     // of the loads that transpose, if it has any and is no reduction
    int band_count;     // of those loads
    int strip_count;    // registers, of which the last is a spare
    int result;         // the instruction that a reduction or a write consumes
    const pn_walk *destination; // of a write
    int instruction_count;
    pn_instruction instructions[];
} pn_strip_program;

// Sets `step->strips`.
pn_status pn_strip_compile(pn_plan *plan, pn_step *step);
pn_status pn_strip_run(pn_frame *frame, const pn_step *step);

// A program bound to one frame's memory.
typedef struct pn_strip_machine {
    const pn_strip_program *program;
    const pn_value *root;
    void *result;
    int64_t cached;                    // so many elements after each strip are in the cache already
    const char *band_row;              // the strip of the first banded load; or NULL to gather it
    void *memory[PN_MAX_INSTRUCTIONS]; // what each instruction loads from or stores to
} pn_strip_machine;

// Runs the instructions on one strip, and returns the last consumed. `scratch` holds the registers.
// `destination` is NULL, or takes the place of the result's register.
pn_span pn_strip_evaluate(const pn_strip_machine *machine, int64_t first, int64_t count,
                          void *scratch, void *destination);
pn_status pn_strip_reduce(const pn_strip_machine *machine);

// For the registers, and a reduction's accumulators.
static inline int64_t pn_strip_scratch_bytes(const pn_strip_program *program) {
    return (int64_t)(program->strip_count + 1) * PN_STRIP_BYTES;
}
// Whether a reduction is of the last axes, with so many rows that none is cut between threads.
bool pn_folds_whole_rows(const pn_value *reduce);
// These compute elements `first` to `end` on the calling thread: of a program that is no reduction,
// and of the result of one that folds whole rows.
void pn_strip_sweep(const pn_strip_machine *machine, int64_t first, int64_t end, void *scratch);
void pn_strip_fold_rows(const pn_strip_machine *machine, int64_t first, int64_t end, void *scratch);

#endif
