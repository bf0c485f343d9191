// A row step begins at a reduction of rows. An array that only its own steps use is never stored
// whole: each thread keeps a block of it in its scratch memory.
#include "targets/host/row_step.h"

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"
#include "targets/host/strip.h"

enum {
    MOST_STEPS = 8,
    MOST_TEMPORARIES = 16,
    BLOCK_ELEMENTS = 8192,
    LARGEST_TEMPORARY_BYTES = 256 << 10,
};

typedef struct temporary {
    int node;
    int64_t row_bytes, at; // in the scratch memory
} temporary;

typedef struct pn_row_step {
    const pn_step *steps;
    int step_count, temporary_count;
    int64_t rows, block_rows, scratch_bytes;
    temporary temporaries[MOST_TEMPORARIES];
} pn_row_step;

// Planning

static bool is_made_in(const pn_plan *plan, const pn_row_step *r, int node) {
    return plan->placements[node].step >= r->steps->root;
}

static bool reads_own_rows(const pn_plan *plan, const pn_instruction *load, int64_t rows) {
    if (load->opcode != PN_LOAD_STRIDED) return load->opcode == PN_LOAD_DENSE;
    const pn_walk *walk = load->walk;
    const pn_value *base = plan->graph->nodes[load->node]->operands[0];
    return walk->sizes[0] % rows == 0 && walk->sizes[0] * walk->strides[0] == base->count;
}

static int base_of(const pn_plan *plan, const pn_instruction *instruction) {
    return pn_base_index(plan->graph->nodes[instruction->node]);
}

// If so, a later step cannot overwrite it a block at a time.
static bool is_read_across_rows(const pn_plan *plan, const pn_row_step *r, int node) {
    for (int s = 0; s < r->step_count; s++)
        for (int i = 0; i < r->steps[s].strips->instruction_count; i++) {
            const pn_instruction *x = &r->steps[s].strips->instructions[i];
            if (pn_is_load(x) && base_of(plan, x) == node && !reads_own_rows(plan, x, r->rows))
                return true;
        }
    return false;
}

static bool can_join(const pn_plan *plan, const pn_row_step *r, const pn_step *step) {
    const pn_value *root = plan->graph->nodes[step->root];
    if (!step->strips || step->strips->band_count > 0 || root->primitive == PN_WRITE ||
        root->primitive == PN_CONCATENATE || root->count % r->rows != 0 ||
        (root->primitive == PN_REDUCE && !pn_folds_whole_rows(root)))
        return false;
    for (int i = 0; i < step->strips->instruction_count; i++) {
        const pn_instruction *x = &step->strips->instructions[i];
        if (pn_is_load(x) && is_made_in(plan, r, base_of(plan, x)) &&
            !reads_own_rows(plan, x, r->rows))
            return false;
        if (x->donor == PN_NO_NODE) continue;
        if (is_read_across_rows(plan, r, x->donor)) return false;
        for (int j = 0; j < i; j++) // two storages that shared a value may both be replacing it
            if (step->strips->instructions[j].donor == x->donor) return false;
    }
    return true;
}

static void lay_out(const pn_plan *plan, pn_row_step *r) {
    int64_t longest = 1;
    for (int s = 0; s < r->step_count; s++) {
        longest = pn_greatest(longest, r->steps[s].strips->count / r->rows);
        r->scratch_bytes =
            pn_greatest(r->scratch_bytes, pn_strip_scratch_bytes(r->steps[s].strips));
    }
    r->block_rows = pn_divide_up(BLOCK_ELEMENTS, longest);
    for (int s = 0; s < r->step_count; s++)
        for (int n = r->steps[s].first_release; n != PN_NO_NODE;
             n = plan->placements[n].next_release) {
            int64_t row_bytes = pn_bytes_of(plan->graph->nodes[n]) / r->rows;
            if (!is_made_in(plan, r, n) || r->temporary_count == MOST_TEMPORARIES ||
                row_bytes > LARGEST_TEMPORARY_BYTES / r->block_rows)
                continue;
            r->temporaries[r->temporary_count++] = (temporary){n, row_bytes, r->scratch_bytes};
            r->scratch_bytes += pn_round_up(row_bytes * r->block_rows, 64);
        }
}

pn_status pn_find_row_steps(pn_plan *plan) {
    for (pn_step *step = plan->steps, *end = step + plan->step_count; step < end; step++) {
        const pn_value *root = plan->graph->nodes[step->root];
        if (root->primitive != PN_REDUCE || !pn_folds_whole_rows(root)) continue;
        pn_row_step r = {step, 1, .rows = root->count};
        while (r.step_count < pn_least(MOST_STEPS, end - step) &&
               can_join(plan, &r, step + r.step_count))
            r.step_count++;
        if (r.step_count == 1) continue;
        lay_out(plan, &r);
        step->row_step = pn_arena_new(&plan->arena, pn_row_step, 1);
        if (!step->row_step) return PN_OUT_OF_MEMORY;
        *step->row_step = r;
        step += r.step_count - 1;
    }
    return PN_OK;
}

// Running

static const temporary *temporary_for(const pn_row_step *r, int node) {
    for (int i = 0; i < r->temporary_count; i++)
        if (r->temporaries[i].node == node) return &r->temporaries[i];
    return NULL;
}

static pn_status find_memory(pn_frame *frame, const pn_row_step *r, int node, int donor) {
    // Nothing is released until the end, so a block that is handed on within the step looks shared.
    if (donor != PN_NO_NODE && frame->blocks[donor] && is_made_in(frame->plan, r, donor))
        frame->blocks[node] = pn_block_retain(frame->blocks[donor]);
    else if ((donor == PN_NO_NODE || !pn_frame_inherit(frame, node, donor)) &&
             !temporary_for(r, node))
        return pn_frame_allocate(frame, node);
    return PN_OK;
}

static pn_status take_memory(pn_frame *frame, const pn_row_step *r) {
    for (const pn_step *step = r->steps; step < r->steps + r->step_count; step++) {
        for (int i = 0; i < step->strips->instruction_count; i++) {
            const pn_instruction *x = &step->strips->instructions[i];
            if (x->is_stored) PN_TRY(find_memory(frame, r, x->node, x->donor));
        }
        if (frame->plan->graph->nodes[step->root]->primitive == PN_REDUCE)
            PN_TRY(find_memory(frame, r, step->root, PN_NO_NODE));
    }
    return PN_OK;
}

typedef struct running {
    const pn_frame *frame;
    const pn_row_step *step;
} running;

// For a temporary, where its first row would be if those before `first_row` were there too.
static char *address_of(const running *run, int node, int64_t first_row, char *scratch) {
    const pn_frame *frame = run->frame;
    const pn_value *x = frame->plan->graph->nodes[node];
    int base = pn_base_index(x);
    const temporary *t = frame->blocks[base] ? NULL : temporary_for(run->step, base);
    if (!t) return pn_frame_address(frame, node);
    int64_t offset = base == node ? 0 : frame->arguments[node] * pn_dtype_size(x->dtype);
    return scratch + (t->at + offset - first_row * t->row_bytes);
}

static void run_block(void *context, int64_t index, void *scratch) {
    const running *run = context;
    const pn_row_step *r = run->step;
    int64_t first = index * r->block_rows, end = pn_least(first + r->block_rows, r->rows);
    pn_strip_machine machine; // too large to clear for every block
    machine.band_row = NULL;
    for (const pn_step *step = r->steps; step < r->steps + r->step_count; step++) {
        machine.program = step->strips;
        machine.root = run->frame->plan->graph->nodes[step->root];
        for (int i = 0; i < step->strips->instruction_count; i++) {
            const pn_instruction *x = &step->strips->instructions[i];
            machine.memory[i] =
                x->is_stored || pn_is_load(x) ? address_of(run, x->node, first, scratch) : NULL;
        }
        machine.cached = step == r->steps ? 0 : (end - first) * (step->strips->count / r->rows);
        machine.result = address_of(run, step->root, first, scratch);
        int64_t each = machine.root->count / r->rows;
        (machine.root->primitive == PN_REDUCE ? pn_strip_fold_rows : pn_strip_sweep)(
            &machine, first * each, end * each, scratch);
    }
}

int pn_row_step_run(pn_frame *frame, const pn_step *first) {
    const pn_row_step *r = first->row_step;
    if (take_memory(frame, r) == PN_OK &&
        pn_parallel_for(pn_divide_up(r->rows, r->block_rows), r->scratch_bytes, run_block,
                        &(running){frame, r}) == PN_OK)
        return r->step_count;
    for (int s = 0; s < r->step_count; s++)
        for (int m = first[s].first_member; m != PN_NO_NODE;
             m = frame->plan->placements[m].next_member)
            pn_frame_release(frame, m);
    return 0;
}
