// Runs a plan's steps in order, and finds each its memory.
#include "targets/host/frame.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"
#include "targets/host/kernels/table.h"
#include "targets/host/kernels/tiles.h"
#include "targets/host/loop.h"
#include "targets/host/recovery.h"
#include "targets/host/row_step.h"
#include "targets/host/strip.h"
#include "targets/host/walk.h"

enum { FEW_OPERANDS = 8 };

static const pn_value *node_at(const pn_frame *frame, int64_t node) {
    return frame->plan->graph->nodes[node];
}

void *pn_frame_address(const pn_frame *frame, int64_t node) {
    int source = pn_base_index(frame->plan->graph->nodes[node]);
    const pn_value *n = node_at(frame, source);
    char *data = n->primitive == PN_CONSTANT ? (char *)n->attributes
                 : n->primitive == PN_SCALAR ? (char *)&frame->arguments[source]
                                             : frame->blocks[source]->data;
    return source == node ? data : data + frame->arguments[node] * pn_dtype_size(n->dtype);
}

static void describe(pn_array *array, void *data, pn_dtype dtype, int rank, const int64_t *sizes) {
    array->data = data;
    array->dtype = dtype;
    array->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        array->sizes[axis] = sizes[axis];
    pn_row_major_strides(rank, sizes, array->strides);
}

static void describe_node(pn_array *array, void *data, pn_dtype dtype, const pn_value *n) {
    describe(array, data, dtype, n->rank, n->sizes);
    for (int axis = 0; axis < n->rank && n->primitive == PN_READ; axis++)
        if (n->sizes[axis] != 1) array->strides[axis] = ((const int64_t *)n->attributes)[axis];
}

void pn_frame_array(const pn_frame *frame, int64_t node, pn_array *array) {
    const pn_value *n = node_at(frame, node);
    describe_node(array, pn_frame_address(frame, node), n->dtype, n);
}

// As a kernel reads it.
static void describe_operand(const pn_frame *frame, const pn_value *node, int i, pn_array *array) {
    const pn_value *x = node->operands[i], *bytes = pn_unconverted_factor(node, i);
    if (!bytes) {
        pn_frame_array(frame, x->index, array);
        return;
    }
    int64_t offset = x->primitive == PN_READ ? frame->arguments[x->index] : 0;
    describe_node(array, (char *)pn_frame_address(frame, bytes->index) + offset, bytes->dtype, x);
}

pn_status pn_frame_allocate(pn_frame *frame, int node) {
    const pn_value *n = node_at(frame, node);
    return pn_block_create(n->count, pn_dtype_size(n->dtype), &frame->blocks[node]);
}

void pn_frame_release(pn_frame *frame, int node) {
    pn_block_release(frame->blocks[node]);
    frame->blocks[node] = NULL;
}

bool pn_frame_inherit(pn_frame *frame, int node, int donor) {
    if (!frame->blocks[donor] || pn_block_is_shared(frame->blocks[donor])) return false;
    frame->blocks[node] = pn_block_retain(frame->blocks[donor]);
    return true;
}

// Copies `array` into a new block, and makes it describe the copy.
static pn_status copy_to_block(pn_array *array, pn_block **block) {
    PN_TRY(
        pn_block_create(pn_product(array->sizes, array->rank), pn_dtype_size(array->dtype), block));
    pn_array from = *array;
    describe(array, (*block)->data, from.dtype, from.rank, from.sizes);
    return pn_array_copy(array, &from);
}

static pn_status copy_out(const pn_frame *frame, const pn_value *x, pn_block **block) {
    pn_array array;
    pn_frame_array(frame, x->index, &array);
    return copy_to_block(&array, block);
}

pn_status pn_frame_start_update(pn_frame *frame, const pn_step *step) {
    const pn_value *root = node_at(frame, step->root);
    int base = pn_base_index(root->operands[0]);
    if (step->may_overwrite && pn_frame_inherit(frame, step->root, base)) return PN_OK;
    if (root->primitive != PN_WRITE || !pn_is_whole_base(root->operands[0]))
        return copy_out(frame, root->operands[0], &frame->blocks[step->root]);
    PN_TRY(pn_frame_allocate(frame, step->root));
    return pn_copy_around(pn_frame_address(frame, step->root), pn_frame_address(frame, base),
                          root->dtype, root->count, step->strips->destination,
                          frame->arguments[step->root]);
}

pn_status pn_frame_share(const pn_frame *frame, const pn_value *x, pn_block **block) {
    pn_block *own = frame->blocks[pn_base_index(x)];
    if (!own || !pn_is_whole_base(x)) return copy_out(frame, x, block);
    *block = pn_block_retain(own);
    return PN_OK;
}

// For a node with the very bytes of its first operand.
static pn_status share_first_operand(pn_frame *frame, int node) {
    return pn_frame_share(frame, node_at(frame, node)->operands[0], &frame->blocks[node]);
}

static pn_status run_check(pn_frame *frame, int node) {
    const pn_value *n = node_at(frame, node);
    PN_TRY(share_first_operand(frame, node));
    pn_array valid;
    pn_block *copy = NULL;
    pn_frame_array(frame, n->operands[1]->index, &valid);
    pn_status status = PN_OK;
    if (!pn_is_row_major(valid.rank, valid.sizes, valid.strides))
        status = copy_to_block(&valid, &copy);
    const char *invalid = status == PN_OK ? memchr(valid.data, 0, (size_t)n->count) : NULL;
    if (invalid) {
        int64_t at = (invalid - (char *)valid.data) * pn_dtype_size(n->dtype);
        pn_number culprit = pn_number_decode((char *)frame->blocks[node]->data + at, n->dtype);
        frame->faults[node] = pn_fault_from_check(n, frame->arguments, culprit.integer);
    }
    pn_block_release(copy);
    return status;
}

// `spares` receives the blocks that live only for this step: one for each result, then operand.
static pn_status launch(pn_frame *frame, const pn_step *step, pn_array *operands,
                        pn_block **spares) {
    const pn_value *node = node_at(frame, step->root);
    const pn_kernel_entry *kernel = &pn_kernels[node->primitive];
    if (!kernel->run) return pn_fail(PN_FAILED, "the host has no kernel for a primitive");
    bool is_update = node->primitive == PN_SCATTER;
    PN_TRY(is_update ? pn_frame_start_update(frame, step) : pn_frame_allocate(frame, step->root));
    for (int i = 0; i < node->operand_count; i++) {
        pn_array *x = &operands[i];
        if (is_update && i == 0)
            pn_frame_array(frame, step->root, x);
        else
            describe_operand(frame, node, i, x);
        if (i < FEW_OPERANDS && kernel->dense_operands >> i & 1 &&
            !pn_is_row_major(x->rank, x->sizes, x->strides))
            PN_TRY(copy_to_block(x, &spares[PN_MAX_RESULTS + i]));
    }
    pn_array results[PN_MAX_RESULTS];
    pn_frame_array(frame, step->root, &results[0]);
    pn_launch call = {node->variant, node->attributes, node->operand_count, operands, results};
    for (int i = 1; i < PN_MAX_RESULTS && kernel->describe_results; i++)
        results[i] = results[0];
    for (int i = kernel->describe_results ? kernel->describe_results(&call, results) : 1;
         --i > 0;) {
        pn_array *y = &results[i];
        int64_t count = 1;
        for (int axis = 0; axis < y->rank; axis++)
            if (!pn_multiply(count, y->sizes[axis], &count)) return pn_out_of_memory();
        PN_TRY(pn_block_create(count, pn_dtype_size(y->dtype), &spares[i]));
        describe(y, spares[i]->data, y->dtype, y->rank, y->sizes);
    }
    const pn_placement *placements = frame->plan->placements;
    for (int m = placements[step->root].next_member; m != PN_NO_NODE; m = placements[m].next_member)
        frame->blocks[m] = pn_block_retain(spares[node_at(frame, m)->variant]);
    return kernel->run(&call);
}

static pn_status run_kernel(pn_frame *frame, const pn_step *step) {
    int count = node_at(frame, step->root)->operand_count;
    pn_array few[FEW_OPERANDS];
    pn_array *operands = count <= FEW_OPERANDS ? few : calloc((size_t)count, sizeof *operands);
    if (!operands) return pn_out_of_memory();
    // Only concatenation has more than a few operands, and it needs no spares.
    pn_block *spares[PN_MAX_RESULTS + FEW_OPERANDS] = {NULL};
    pn_status status = launch(frame, step, operands, spares);
    for (int i = 0; i < PN_LENGTH(spares); i++)
        if (spares[i]) pn_block_release(spares[i]);
    if (operands != few) free(operands);
    return status;
}

// Gives a written parameter of a custom kernel its block, and makes `array` describe that.
static pn_status prepare_written(pn_frame *frame, const pn_step *step, int i, pn_array *array,
                                 pn_block **block) {
    const pn_value *node = node_at(frame, step->root);
    pn_block *old = frame->blocks[pn_base_index(node->operands[i])];
    if (pn_has_bit(((const pn_custom *)node->attributes)->fresh, i))
        PN_TRY(pn_block_create(pn_product(array->sizes, array->rank), pn_dtype_size(array->dtype),
                               block));
    else if (old && !pn_block_is_shared(old) && pn_step_may_overwrite(frame->plan, step, i))
        *block = pn_block_retain(old);
    else
        return copy_to_block(array, block);
    describe(array, (*block)->data, array->dtype, array->rank, array->sizes);
    return PN_OK;
}

static pn_status run_custom(pn_frame *frame, const pn_step *step) {
    const pn_value *node = node_at(frame, step->root);
    const pn_custom *custom = node->attributes;
    pn_array arrays[PN_MAX_PARAMETERS];
    pn_parameter parameters[PN_MAX_PARAMETERS];
    pn_block *results[PN_MAX_PARAMETERS] = {NULL};
    pn_status status = PN_OK;
    for (int i = 0, made = 0; i < node->operand_count && status == PN_OK; i++) {
        pn_array *x = &arrays[i];
        pn_frame_array(frame, node->operands[i]->index, x);
        if (pn_has_bit(custom->written, i))
            status = prepare_written(frame, step, i, x, &results[made++]);
        parameters[i] = (pn_parameter){pn_has_bit(custom->absent, i) ? NULL : x->data, x->rank,
                                       x->sizes, x->strides};
    }
    if (status == PN_OK) status = pn_tiles_run(custom, parameters);
    const pn_placement *placements = frame->plan->placements;
    for (int m = step->root; m != PN_NO_NODE && status == PN_OK; m = placements[m].next_member)
        frame->blocks[m] = pn_block_retain(results[node_at(frame, m)->variant]);
    for (int i = 0; i < node->operand_count; i++)
        pn_block_release(results[i]);
    return status;
}

static pn_status run_step(pn_frame *frame, const pn_step *step) {
    if (step->strips) return pn_strip_run(frame, step);
    switch (node_at(frame, step->root)->primitive) {
    case PN_BITCAST: return share_first_operand(frame, step->root);
    case PN_CHECK: return run_check(frame, step->root);
    case PN_LOOP: return pn_loop_run(frame, step);
    case PN_CUSTOM: return run_custom(frame, step);
    default: return run_kernel(frame, step);
    }
}

static void start(pn_frame *frame) {
    bool has_faults = false;
    for (int i = 0; i < frame->plan->graph->node_count; i++) {
        has_faults |= frame->faults[i] != NULL;
        if (frame->blocks[i] && frame->plan->placements[i].last_use == PN_NO_NODE)
            pn_frame_release(frame, i);
    }
    if (has_faults) pn_recovery_replan(frame, 0);
    frame->has_started = true;
}

static void release_after(pn_frame *frame, const pn_step *step) {
    for (int n = step->first_release; n != PN_NO_NODE; n = frame->plan->placements[n].next_release)
        pn_frame_release(frame, n);
}

// A profile times each step by itself.
static bool take_row_step(pn_frame *frame) {
    const pn_step *first = &frame->plan->steps[frame->steps_done];
    int count = first->row_step && !frame->times ? pn_row_step_run(frame, first) : 0;
    for (int i = 0; i < count; i++)
        release_after(frame, first + i);
    frame->steps_done += count;
    return count > 0;
}

// A step takes all its memory before it writes any, so one that fails has changed nothing.
static void take_step(pn_frame *frame) {
    const pn_plan *plan = frame->plan;
    const pn_step *step = &plan->steps[frame->steps_done++];
    int64_t began = frame->times ? pn_now() : 0;
    pn_status status = run_step(frame, step);
    if (frame->times) frame->times[step - plan->steps] = (pn_interval){began, pn_now()};
    if (status != PN_OK) frame->faults[step->root] = pn_fault_create(status);
    if (!frame->faults[step->root]) {
        release_after(frame, step);
        return;
    }
    for (int m = step->first_member; m != PN_NO_NODE; m = plan->placements[m].next_member)
        pn_frame_release(frame, m);
    pn_recovery_replan(frame, step->root);
}

bool pn_frame_run(pn_frame *frame, int64_t deadline) {
    if (!frame->has_started) start(frame);
    while (frame->steps_done < frame->plan->step_count) {
        if (!take_row_step(frame)) take_step(frame);
        if (frame->steps_done < frame->plan->step_count && pn_is_past(deadline)) return false;
    }
    if (frame->recovery) pn_recovery_finish(frame);
    return true;
}
