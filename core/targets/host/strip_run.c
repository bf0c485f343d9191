// The strip machine's interpreter, and the loop that shares an elementwise program between threads.
#include "targets/host/strip.h"

#include <stddef.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"
#include "targets/host/simd/elements.h"

// Instructions times elements: a few microseconds, so that sharing a loop always pays.
enum { TASK_WORK = 96 << 10 };

static void draw(void *out, const void *seed, const void *counter, int64_t first, int64_t count) {
    PN_ISA_SELECT(pn_source_loops)
        ->random_bits(out, (uint64_t)pn_number_decode(seed, PN_I64).integer,
                      (uint64_t)pn_number_decode(counter, PN_I64).integer, first, count);
}

static void look_up(const pn_instruction *instruction, void *out, const void *table,
                    pn_span indices, int64_t count) {
    int size = instruction->element_bytes;
    PN_ISA_SELECT(pn_element_loops)
        ->gather[size](out, table, instruction->table_size, indices.data,
                       indices.uniform ? 1 : count);
    if (indices.uniform) pn_move(size, (pn_plane){out, 0, 1}, (pn_plane){out}, 1, count);
}

// `data` has what the earlier instructions gave, for a strip of `count` that ends at `end`.
static const void *upcoming_for(const pn_strip_machine *machine, const pn_instruction *loop,
                                const void *const *data, int64_t end, int64_t count) {
    if (loop->prefetches < 0) return NULL;
    const pn_instruction *stream = &machine->program->instructions[loop->prefetches];
    if (stream->opcode == PN_LOAD_STRIDED)
        return (const char *)data[loop->prefetches] + count * stream->element_bytes;
    return (const char *)machine->memory[loop->prefetches] +
           (end + machine->cached) * stream->element_bytes;
}

pn_span pn_strip_evaluate(const pn_strip_machine *machine, int64_t first, int64_t count,
                          void *scratch, void *destination) {
    const pn_strip_program *program = machine->program;
    // Not an array of spans: copying one whole would wait for every earlier store to reach the
    // cache.
    const void *data[PN_MAX_INSTRUCTIONS];
    bool uniform[PN_MAX_INSTRUCTIONS];
    const char *band_row = machine->band_row;
    for (int i = 0; i < program->instruction_count; i++) {
        const pn_instruction *instruction = &program->instructions[i];
        char *memory = machine->memory[i];
        void *out = instruction->is_stored ? memory + first * instruction->element_bytes
                    : destination && i == program->result
                        ? destination
                        : (char *)scratch + instruction->strip * PN_STRIP_BYTES;
        pn_span in[3], result = {out, false};
        switch (instruction->opcode) {
        case PN_LOAD_DENSE: result.data = memory + first * instruction->element_bytes; break;
        case PN_LOAD_UNIFORM:
        case PN_LOAD_TABLE: result = (pn_span){memory, true}; break;
        case PN_LOAD_STRIDED:
            if (band_row && instruction->is_banded) {
                result.data = band_row;
                band_row += PN_BAND_BYTES;
            } else {
                result = pn_walk_load(instruction->walk, memory, first, count, out);
            }
            break;
        case PN_LOOK_UP:
            look_up(instruction, out, data[instruction->inputs[0]],
                    (pn_span){data[instruction->inputs[1]], uniform[instruction->inputs[1]]},
                    count);
            break;
        case PN_MAKE_IOTA: PN_ISA_SELECT(pn_source_loops)->iota(out, first, count); break;
        case PN_MAKE_RANDOM:
            draw(out, data[instruction->inputs[0]], data[instruction->inputs[1]], first, count);
            break;
        case PN_CHAINED:
            data[i] = out;
            uniform[i] = false;
            if (instruction->chain)
                instruction->chain->loop(instruction->chain, data, uniform, count,
                                         count + machine->cached);
            break;
        case PN_APPLY:
            for (int j = 0; j < instruction->input_count; j++)
                in[j] = (pn_span){data[instruction->inputs[j]], uniform[instruction->inputs[j]]};
            instruction->loop(out, in, count,
                              upcoming_for(machine, instruction, data, first + count, count));
            break;
        }
        data[i] = result.data;
        uniform[i] = result.uniform;
    }
    return (pn_span){data[program->result], uniform[program->result]};
}

static void run_strip(const pn_strip_machine *machine, int64_t first, int64_t count,
                      void *scratch) {
    const pn_walk *walk = machine->program->destination;
    void *place = walk ? pn_walk_find_dense(walk, machine->result, first, count) : NULL;
    pn_span result = pn_strip_evaluate(machine, first, count, scratch, place);
    if (walk && (result.data != place || result.uniform))
        pn_walk_store(walk, machine->result, first, count, result);
}

void pn_strip_sweep(const pn_strip_machine *machine, int64_t first, int64_t end, void *scratch) {
    const pn_strip_program *program = machine->program;
    int64_t row_end = (first / program->row_length + 1) * program->row_length;
    while (first < end) {
        int64_t count = pn_least(program->strip_length, pn_least(end, row_end) - first);
        run_strip(machine, first, count, scratch);
        first += count;
        if (first == row_end) row_end += program->row_length;
    }
}

// The bands follow the registers in the scratch memory.
static void run_band(void *context, int64_t index, void *scratch) {
    const pn_strip_machine *shared = context;
    const pn_strip_program *program = shared->program;
    pn_band band = pn_band_at(program->bands, index);
    char *bands = (char *)scratch + program->strip_count * PN_STRIP_BYTES, *next = bands;
    pn_strip_machine machine; // too large to copy whole
    memcpy(&machine, shared,
           offsetof(pn_strip_machine, memory) +
               (size_t)program->instruction_count * sizeof(void *));
    for (int i = 0; i < program->instruction_count; i++) {
        if (!program->instructions[i].is_banded) continue;
        pn_walk_load_band(program->instructions[i].walk, machine.memory[i], band, next);
        next += PN_BAND_BYTES;
    }
    for (int64_t row = 0; row < band.rows; row++) {
        machine.band_row = bands + row * PN_BAND_ROW_BYTES;
        run_strip(&machine, band.first + row * program->bands.pitch, band.length, scratch);
    }
}

typedef struct sweep {
    const pn_strip_machine *machine;
    int64_t per_task;
} sweep;

static void run_strips(void *context, int64_t index, void *scratch) {
    const sweep *s = context;
    int64_t first = index * s->per_task;
    pn_strip_sweep(s->machine, first, pn_least(first + s->per_task, s->machine->program->count),
                   scratch);
}

static pn_status sweep_range(pn_strip_machine *machine) {
    const pn_strip_program *program = machine->program;
    int64_t registers = (int64_t)program->strip_count * PN_STRIP_BYTES;
    if (program->band_count > 0)
        return pn_parallel_for(pn_band_count(program->bands, program->count),
                               registers + (int64_t)program->band_count * PN_BAND_BYTES, run_band,
                               machine);
    int64_t wanted = TASK_WORK / (program->instruction_count + 1);
    int64_t unit = program->row_length < wanted ? program->row_length : program->strip_length;
    sweep s = {machine, pn_round_up(wanted, unit)};
    return pn_parallel_for(pn_divide_up(program->count, s.per_task), registers, run_strips, &s);
}

static pn_status bind(pn_strip_machine *machine, pn_frame *frame) {
    const pn_strip_program *program = machine->program;
    for (int i = 0; i < program->instruction_count; i++) {
        const pn_instruction *instruction = &program->instructions[i];
        if (instruction->is_stored &&
            (instruction->donor == PN_NO_NODE ||
             !pn_frame_inherit(frame, instruction->node, instruction->donor)))
            PN_TRY(pn_frame_allocate(frame, instruction->node));
        bool has_memory = instruction->is_stored || pn_is_load(instruction);
        machine->memory[i] = has_memory ? pn_frame_address(frame, instruction->node) : NULL;
    }
    return PN_OK;
}

pn_status pn_strip_run(pn_frame *frame, const pn_step *step) {
    const pn_value *root = frame->plan->graph->nodes[step->root];
    pn_strip_machine machine; // too large to clear for every step
    machine.program = step->strips;
    machine.root = root;
    machine.result = NULL;
    machine.cached = 0;
    machine.band_row = NULL;
    PN_TRY(bind(&machine, frame));
    if (root->primitive == PN_REDUCE) {
        PN_TRY(pn_frame_allocate(frame, step->root));
        machine.result = pn_frame_address(frame, step->root);
        return pn_strip_reduce(&machine);
    }
    if (root->primitive == PN_WRITE) {
        PN_TRY(pn_frame_start_update(frame, step));
        machine.result = (char *)pn_frame_address(frame, step->root) +
                         frame->arguments[step->root] * pn_dtype_size(root->dtype);
    }
    return sweep_range(&machine);
}
