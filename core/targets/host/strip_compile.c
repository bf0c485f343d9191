// Turns the nodes of one step into a strip program: one instruction for each node and each load,
// then registers for those that need them, and memory to reuse for those that are stored.
#include "targets/host/strip.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "targets/host/strip_chain.h"

// Below this, gathering rows into a full strip beats running the instructions on each row.
enum { SHORTEST_ROW = 256 };

typedef struct compiler {
    pn_plan *plan;
    const pn_step *step;
    int count, result;
    pn_instruction code[PN_MAX_INSTRUCTIONS];
    int last_reader[PN_MAX_INSTRUCTIONS];
} compiler;

static const pn_value *node_at(const compiler *c, int64_t node) {
    return c->plan->graph->nodes[node];
}

static pn_status make_walk(compiler *c, const pn_value *shape, const int64_t *strides,
                           const pn_walk **walk) {
    pn_walk *made = pn_arena_new(&c->plan->arena, pn_walk, 1);
    if (!made) return PN_OUT_OF_MEMORY;
    pn_walk_prepare(made, shape->dtype, shape->rank, shape->sizes, strides);
    *walk = made;
    return PN_OK;
}

static pn_instruction *append(compiler *c, pn_opcode opcode, int node) {
    c->last_reader[c->count] = c->count;
    c->code[c->count] =
        (pn_instruction){.opcode = opcode,
                         .node = node,
                         .chain_start = c->count,
                         .element_bytes = (int)pn_dtype_size(node_at(c, node)->dtype),
                         .donor = PN_NO_NODE,
                         .prefetches = -1};
    return &c->code[c->count++];
}

// A copy that is not stored is only another name for its operand.
static bool is_elided(const compiler *c, int node) {
    const pn_placement *placement = &c->plan->placements[node];
    return placement->step == c->step->root && !placement->is_stored &&
           node_at(c, node)->primitive == PN_MAP && node_at(c, node)->variant == PN_COPY;
}

// Finds the instruction that yields an operand, adding a load if there is none.
static pn_status fetch(compiler *c, const pn_value *operand, int *found) {
    const pn_graph *graph = c->plan->graph;
    int node = operand->index;
    for (;; node = node_at(c, node)->operands[0]->index) {
        if (pn_is_whole_base(graph->nodes[node])) node = pn_base_index(graph->nodes[node]);
        if (!is_elided(c, node)) break;
    }
    for (*found = c->count - 1; *found >= 0; --*found)
        if (c->code[*found].node == node && c->code[*found].opcode != PN_LOAD_TABLE) return PN_OK;
    *found = c->count;
    const pn_value *n = node_at(c, node);
    if (n->count == 1 || node_at(c, pn_base_index(graph->nodes[node]))->count == 1)
        append(c, PN_LOAD_UNIFORM, node);
    else if (n->primitive != PN_READ)
        append(c, PN_LOAD_DENSE, node);
    else
        return make_walk(c, n, n->attributes, &append(c, PN_LOAD_STRIDED, node)->walk);
    return PN_OK;
}

static pn_status compile_node(compiler *c, int index) {
    const pn_value *node = node_at(c, index);
    int inputs[3] = {0};
    bool looks_up = node->primitive == PN_GATHER;
    if (looks_up) inputs[0] = (int)(append(c, PN_LOAD_TABLE, node->operands[0]->index) - c->code);
    for (int i = looks_up; i < node->operand_count; i++)
        PN_TRY(fetch(c, node->operands[i], &inputs[i]));
    pn_opcode opcode = looks_up                            ? PN_LOOK_UP
                       : node->primitive == PN_IOTA        ? PN_MAKE_IOTA
                       : node->primitive == PN_RANDOM_BITS ? PN_MAKE_RANDOM
                                                           : PN_APPLY;
    pn_instruction *instruction = append(c, opcode, index);
    instruction->is_stored = c->plan->placements[index].is_stored;
    instruction->input_count = node->operand_count;
    for (int i = 0; i < node->operand_count; i++) {
        instruction->inputs[i] = inputs[i];
        c->last_reader[inputs[i]] = c->count - 1;
    }
    if (looks_up) instruction->table_size = node->operands[0]->count;
    if (opcode != PN_APPLY) return PN_OK;
    if (node->primitive == PN_CONCATENATE) {
        instruction->loop = PN_ISA_SELECT(pn_source_loops)->interleave[instruction->element_bytes];
        instruction->element_bytes *= 2;
        return PN_OK;
    }
    pn_dtype from = node->operands[node->operand_count - 1]->dtype;
    int op = node->primitive == PN_BITCAST ? PN_COPY : node->variant;
    instruction->loop = node->primitive == PN_CONVERT
                            ? PN_ISA_SELECT(pn_convert_loops)->convert[node->dtype][from]
                            : PN_ISA_SELECT(pn_map_loops)->map[op][from];
    return PN_OK;
}

static bool needs_strip(const pn_instruction *instruction) {
    return !instruction->is_stored && instruction->opcode >= PN_LOAD_STRIDED;
}

// Whether instruction i may have the strip of an earlier one. A loop or a chain goes through its
// strips once, so what it reads is free for what it writes if their sizes agree.
static bool may_follow(const compiler *c, int earlier, int i) {
    const pn_instruction *x = &c->code[i];
    int last = c->last_reader[earlier];
    return last < x->chain_start ||
           (last <= i && !pn_is_load(x) && c->code[earlier].element_bytes == x->element_bytes);
}

// Returns how many strips are used.
static int assign_strips(compiler *c) {
    int owners[PN_MAX_INSTRUCTIONS], strip_count = 0;
    for (int i = 0; i < c->count; i++) {
        if (!needs_strip(&c->code[i])) continue;
        int strip = 0;
        while (strip < strip_count && !may_follow(c, owners[strip], i))
            strip++;
        strip_count += strip == strip_count;
        owners[strip] = i;
        c->code[i].strip = strip;
    }
    return strip_count;
}

// Whether instruction `load` is all that will ever read its node again.
static bool is_last_access(const compiler *c, int load) {
    const pn_graph *graph = c->plan->graph;
    const pn_value *root = node_at(c, c->step->root);
    int node = c->code[load].node;
    if (c->plan->placements[node].last_use != c->step->root) return false;
    if (root->primitive == PN_WRITE && pn_base_index(root->operands[0]) == node) return false;
    for (int i = 0; i < c->count; i++)
        if (i != load && pn_base_index(graph->nodes[c->code[i].node]) == node) return false;
    return true;
}

// Whether a node is in memory, and this step only keeps it for an update that might have failed.
static bool is_only_replaced(const compiler *c, int node) {
    const pn_graph *graph = c->plan->graph;
    const pn_placement *placement = &c->plan->placements[node];
    const pn_value *root = node_at(c, c->step->root);
    if (placement->step == c->step->root || placement->last_use != c->step->root) return false;
    if (root->primitive == PN_WRITE && pn_base_index(root->operands[0]) == node) return false;
    for (int i = 0; i < c->count; i++)
        if (pn_base_index(graph->nodes[c->code[i].node]) == node) return false;
    return true;
}

// A stored result may replace a dying operand, strip by strip, once that strip has been read.
static void assign_donors(compiler *c) {
    for (int i = 0; i < c->count; i++) {
        const pn_value *node = node_at(c, c->code[i].node);
        if (c->code[i].is_stored && node->earlier && is_only_replaced(c, node->earlier->index))
            c->code[i].donor = node->earlier->index;
    }
    for (int load = 0; load < c->count; load++) {
        if (c->code[load].opcode != PN_LOAD_DENSE || !is_last_access(c, load)) continue;
        for (int i = c->last_reader[load]; i < c->count; i++) {
            pn_instruction *heir = &c->code[i];
            if (heir->is_stored && heir->donor == PN_NO_NODE &&
                heir->element_bytes == c->code[load].element_bytes) {
                heir->donor = c->code[load].node;
                break;
            }
        }
    }
}

// Whether an instruction goes through memory in order, and so wants what follows its strip next.
static bool streams_memory(const pn_instruction *instruction) {
    if (instruction->opcode != PN_LOAD_STRIDED)
        return instruction->opcode == PN_LOAD_DENSE ||
               (instruction->is_stored && instruction->donor == PN_NO_NODE);
    const pn_walk *walk = instruction->walk;
    return walk->strides[walk->rank - 1] == 1 &&
           (walk->rank == 1 || walk->strides[walk->rank - 2] > 0);
}

// One loop touches few streams, and the rest would wait for their turn to miss the cache. So each
// loop prefetches for one of them, and memory works all the while that the arithmetic does.
static void assign_prefetches(compiler *c) {
    int loops[PN_MAX_INSTRUCTIONS], streams[PN_MAX_INSTRUCTIONS], loop_count = 0, stream_count = 0;
    for (int i = 0; i < c->count; i++) {
        if (c->code[i].opcode == PN_APPLY) loops[loop_count++] = i;
        if (streams_memory(&c->code[i])) streams[stream_count++] = i;
    }
    for (int i = 0, next = 0; i < stream_count; i++, next++) {
        next = (int)pn_greatest(next, i * loop_count / stream_count);
        // A strided load's address is known only once it has run.
        bool is_strided = c->code[streams[i]].opcode == PN_LOAD_STRIDED;
        while (next < loop_count && is_strided && loops[next] < streams[i])
            next++;
        if (next < loop_count) c->code[loops[next]].prefetches = streams[i];
    }
}

static void consider_rows(pn_strip_program *program, const pn_walk *walk) {
    int64_t length = walk->sizes[walk->rank - 1];
    if (length >= SHORTEST_ROW && length < program->row_length) program->row_length = length;
}

// Loads that transpose in another way than the first are gathered a strip at a time.
static void consider_bands(pn_strip_program *program, pn_instruction *load) {
    pn_bands own = pn_walk_bands(load->walk);
    if (program->band_count == 0) program->bands = own;
    load->is_banded =
        own.rows > 0 && own.rows == program->bands.rows && own.pitch == program->bands.pitch;
    program->band_count += load->is_banded;
}

// Only whole rows are transposed a vector at a time, and only several together.
static void fit_strips_to_transposition(pn_strip_program *program) {
    enum { ROWS_TOGETHER = 8 };
    for (int i = 0; i < program->instruction_count; i++) {
        if (program->instructions[i].opcode != PN_LOAD_STRIDED) continue;
        const pn_walk *walk = program->instructions[i].walk;
        int64_t unit = ROWS_TOGETHER * walk->sizes[walk->rank - 1];
        if (walk->rank < 2 || walk->strides[walk->rank - 2] < 1 ||
            walk->strides[walk->rank - 2] > 2 || walk->strides[walk->rank - 1] < 2 ||
            unit > program->strip_length)
            continue;
        program->strip_length -= program->strip_length % unit;
        return;
    }
}

static pn_status finish(compiler *c, pn_strip_program *program) {
    const pn_value *root = node_at(c, c->step->root);
    bool is_write = root->primitive == PN_WRITE;
    const pn_value *range = is_write ? root->operands[1]
                            : root->primitive == PN_REDUCE || root->primitive == PN_CONCATENATE
                                ? root->operands[0]
                                : root;
    program->count = program->row_length = range->count;
    program->strip_length = PN_STRIP_BYTES / pn_greatest(pn_dtype_size(root->dtype), 4);
    assign_donors(c);
    assign_prefetches(c);
    PN_TRY(pn_chain_instructions(c->plan, c->code, c->count, c->result, is_write));
    program->strip_count = assign_strips(c) + 1;
    program->band_count = 0;
    program->result = c->result;
    program->instruction_count = c->count;
    for (int i = 0; i < c->count; i++) {
        program->instructions[i] = c->code[i];
        if (c->code[i].element_bytes == 8 && c->code[i].opcode != PN_LOAD_UNIFORM)
            program->strip_length = PN_STRIP_BYTES / 8;
        if (c->code[i].opcode != PN_LOAD_STRIDED) continue;
        consider_rows(program, c->code[i].walk);
        if (root->primitive != PN_REDUCE) consider_bands(program, &program->instructions[i]);
    }
    fit_strips_to_transposition(program);
    if (!is_write) return PN_OK;
    PN_TRY(make_walk(c, range, root->attributes, &program->destination));
    consider_rows(program, program->destination);
    return PN_OK;
}

pn_status pn_strip_compile(pn_plan *plan, pn_step *step) {
    compiler c; // too large to clear for every step
    c.plan = plan;
    c.step = step;
    c.count = 0;
    for (int m = step->first_member; m != step->root; m = plan->placements[m].next_member)
        if (!is_elided(&c, m)) PN_TRY(compile_node(&c, m));
    const pn_value *root = node_at(&c, step->root);
    if (root->primitive == PN_REDUCE || root->primitive == PN_WRITE) {
        PN_TRY(fetch(&c, root->operands[root->operand_count - 1], &c.result));
        c.last_reader[c.result] = c.count;
    } else {
        PN_TRY(compile_node(&c, step->root));
        c.result = c.count - 1;
    }
    size_t bytes = sizeof(pn_strip_program) + (size_t)c.count * sizeof(pn_instruction);
    step->strips = pn_arena_allocate(&plan->arena, 1, bytes);
    return step->strips ? finish(&c, step->strips) : PN_OUT_OF_MEMORY;
}
