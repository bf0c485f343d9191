// Joins a lowering to the runtime. A lowering only turns values into values; this is where they are
// loaded from storages, and where each form of an operator puts them: in a new storage, in place,
// in an out= tensor, or in each item of a list.
#include "ponte/operator.h"

#include <stdio.h>
#include <string.h>

#include "api/capturing.h"
#include "api/reading.h"
#include "base/status.h"
#include "base/strides.h"
#include "emulation/emulator.h"
#include "ir/compounds/compound.h"
#include "ops/dtypes/composed.h"
#include "targets/pjrt/graphs.h"

// The context of a pn_call.
typedef struct site {
    pn_recorder *recorder;
    pn_emulator *emulator; // or NULL
} site;

static pn_value *load(pn_call *call, const pn_tensor *tensor) {
    const site *s = call->context;
    pn_stored_tensor room;
    if (pn_is_composed(tensor->dtype)) tensor = pn_as_stored(call->b, tensor, &room);
    pn_value *value = pn_recorder_load(s->recorder, tensor);
    return s->emulator ? pn_as_loaded_by_chip(s->emulator, call->b, value) : value;
}

static void store(pn_call *call, const pn_tensor *tensor, pn_value *value) {
    const site *s = call->context;
    pn_stored_tensor room;
    if (pn_is_composed(tensor->dtype)) tensor = pn_as_stored(call->b, tensor, &room);
    if (s->emulator) value = pn_as_stored_by_chip(s->emulator, call->b, value);
    pn_recorder_store(s->recorder, tensor, value);
}

// As PyTorch defines it: it only looks at tensors without gaps.
static bool partly_overlap(const pn_tensor *x, const pn_tensor *y) {
    if (x->address != y->address || !pn_is_dense(x->rank, x->sizes, x->strides) ||
        !pn_is_dense(y->rank, y->sizes, y->strides))
        return false;
    int64_t x_size = pn_dtype_size(x->dtype), y_size = pn_dtype_size(y->dtype);
    int64_t x_start = x->offset * x_size, y_start = y->offset * y_size;
    int64_t x_end = x_start + pn_product(x->sizes, x->rank) * x_size;
    int64_t y_end = y_start + pn_product(y->sizes, y->rank) * y_size;
    if (x_start != y_start || x_end != y_end) return x_start < y_end && y_start < x_end;
    return x->rank != y->rank ||
           memcmp(x->strides, y->strides, (size_t)x->rank * sizeof *x->strides) != 0;
}

static void store_in_destination(pn_call *call, const pn_tensor *destination,
                                 const pn_outcome *outcome) {
    for (int i = 0; i < PN_MAX_ARGS && outcome->value->count > 0; i++)
        if (call->args[i].kind == PN_ARG_TENSOR &&
            partly_overlap(&call->args[i].tensor, destination))
            pn_refuse(call->b, "the destination partly overlaps an argument");
    if (!outcome->is_stored) store(call, destination, outcome->value);
}

// The value of a complex result has one more axis.
static int rank_of(const pn_outcome *outcome) {
    return outcome->value->rank - pn_is_complex(outcome->dtype);
}

static bool fits_in(const pn_outcome *outcome, const pn_tensor *destination) {
    bool fits = rank_of(outcome) == destination->rank;
    for (int axis = 0; axis < destination->rank && fits; axis++)
        fits = outcome->value->sizes[axis] == destination->sizes[axis];
    return fits;
}

static bool is_an_argument(const pn_call *call, const pn_tensor *tensor) {
    for (int i = 0; i < PN_MAX_ARGS && tensor->address; i++)
        if (call->args[i].kind == PN_ARG_TENSOR && call->args[i].tensor.address == tensor->address)
            return true;
    return false;
}

static void store_in_new_storage(pn_call *call, const pn_outcome *outcome, pn_value *value,
                                 pn_result *result) {
    result->dtype = outcome->dtype;
    result->rank = rank_of(outcome);
    for (int axis = 0; axis < result->rank; axis++) {
        result->sizes[axis] = value->sizes[axis];
        result->strides[axis] = outcome->strides[axis];
    }
    if (!pn_multiply(pn_extent(result->rank, value->sizes, outcome->strides),
                     pn_dtype_size(result->dtype), &result->bytes))
        result->bytes = INT64_MAX;
    const site *s = call->context;
    call->b->status = pn_storage_create(s->recorder->storages, result->bytes, &result->address);
    if (call->b->status != PN_OK) return;
    result->kind = PN_RESULT_NEW;
    pn_tensor tensor = {result->address, 0, result->dtype, result->rank, value->sizes,
                        result->strides};
    store(call, &tensor, value);
}

static void deliver(pn_call *call, const pn_outcome *outcome, const pn_tensor *destination,
                    bool is_out, pn_result *result) {
    pn_builder *b = call->b;
    pn_value *value = outcome->value;
    if (outcome->is_number)
        *result = (pn_result){.kind = PN_RESULT_NUMBER, .number = outcome->number};
    if (!value && destination) pn_refuse(b, "a destination has no result");
    if (!value || b->status != PN_OK) return;
    if (destination && outcome->dtype != destination->dtype)
        pn_refuse(b, "the destination has another dtype than the result");
    bool fits = destination && fits_in(outcome, destination);
    // Many of the CPU's kernels will not resize a tensor that they read.
    if (destination && !fits && (!is_out || is_an_argument(call, destination)))
        pn_refuse(b, "the result does not fit in place");
    if (b->status != PN_OK) return;
    if (fits) {
        store_in_destination(call, destination, outcome);
        result->kind = PN_RESULT_STORED;
    } else {
        store_in_new_storage(call, outcome, value, result);
    }
}

// Runs the lowering once, for `count` results from `first` on.
static void lower(site *s, const pn_operator *op, const pn_invocation *invocation, pn_reads *reads,
                  int first, int count) {
    pn_call call; // too large to clear for every operator
    const pn_arg *destinations = invocation->destinations ? invocation->destinations + first : NULL;
    pn_call_begin(&call, &s->recorder->builder, op);
    call.load = load;
    call.store = store;
    call.reads = reads;
    call.context = s;
    call.destination = destinations ? &destinations->tensor : NULL;
    call.default_dtype = invocation->default_dtype;
    call.generator = invocation->generator;
    for (int i = 0; i < invocation->arg_count; i++) {
        const pn_arg *arg = &invocation->args[i];
        call.args[i] =
            invocation->is_foreach && arg->kind == PN_ARG_LIST ? arg->items[first] : *arg;
    }
    pn_lower(&call, invocation->name, invocation->arg_count, destinations);
    if (call.result_count != count)
        pn_builder_fail(call.b, PN_FAILED, "%s gave %d results", op->overloads, call.result_count);
    for (int i = 0; i < count && call.b->status == PN_OK; i++)
        deliver(&call, &call.results[i], destinations ? &destinations[i].tensor : NULL,
                invocation->is_out, &invocation->results[first + i]);
}

static bool is_well_formed(const pn_invocation *invocation) {
    if (invocation->arg_count > PN_MAX_ARGS) return false;
    for (int i = 0; i < invocation->arg_count && invocation->is_foreach; i++)
        if (invocation->args[i].kind == PN_ARG_LIST &&
            invocation->args[i].count != invocation->result_count)
            return false;
    for (int i = 0; i < invocation->result_count && invocation->destinations; i++) {
        const pn_arg *destination = &invocation->destinations[i];
        // Only the first result of a call is ever stored lazily.
        if (destination->kind != PN_ARG_TENSOR || (i > 0 && destination->lazy)) return false;
    }
    return true;
}

static void lower_all(site *s, const pn_operator *op, const pn_invocation *invocation,
                      pn_reads *reads) {
    if (!invocation->is_foreach) lower(s, op, invocation, reads, 0, invocation->result_count);
    for (int i = 0; invocation->is_foreach && i < invocation->result_count; i++)
        lower(s, op, invocation, reads, i, 1);
}

// Records the call as Ponte's target for the emulated chip would, and takes it all back.
static void try_on_target(pn_recorder *recorder, const pn_operator *op,
                          const pn_invocation *invocation, pn_reads reads) {
    pn_emulation *emulation = invocation->emulation;
    const pn_vendor *vendor = pn_vendor_of(emulation->chip);
    unsigned kernels[PN_PRIMITIVE_COUNT] = {0};
    pn_vendor_list_kernels(vendor, vendor->absent_chip.compute_capability, kernels);
    pn_builder *b = &recorder->builder;
    const pn_builder before = *b;
    b->settings.missing_dtypes = vendor->limits.missing_dtypes;
    b->settings.cannot_sort = vendor->limits.cannot_sort;
    b->settings.kernels = kernels;
    b->settings.rewriter = NULL;
    b->settings.warning = NULL;
    pn_generator generator = invocation->generator ? *invocation->generator : (pn_generator){0};
    lower_all(&(site){recorder}, op, invocation, &reads);
    emulation->suits_target = b->status == PN_OK;
    bool is_refused = b->status == PN_REFUSED && !reads.question;
    (void)snprintf(emulation->target_refusal, sizeof emulation->target_refusal, "%s",
                   is_refused ? pn_error_message() : "");
    pn_refuse(b, "it was only a trial");
    (void)pn_recorder_commit(recorder);
    pn_value_release(b, reads.question);
    for (pn_result *x = invocation->results; x < invocation->results + invocation->result_count;
         x++) {
        if (x->kind == PN_RESULT_NEW) pn_storage_destroy(recorder->storages, x->address);
        x->kind = PN_RESULT_ABSENT;
    }
    if (invocation->generator) *invocation->generator = generator;
    b->settings = before.settings;
    b->matmul_flops = before.matmul_flops;
}

static pn_status record(pn_stream *stream, const pn_operator *op, const pn_invocation *invocation,
                        pn_reads *reads, pn_emulator *emulator) {
    reads->asked = 0;
    reads->question = NULL;
    if (!is_well_formed(invocation)) return pn_fail(PN_REFUSED, "the arguments do not match");
    site s = {pn_recorder_on(stream), invocation->emulation ? emulator : NULL};
    pn_builder *b = &s.recorder->builder;
    pn_capture *capture = pn_capture_on(stream);
    b->origin = invocation->name;
    pn_generator before = invocation->generator ? *invocation->generator : (pn_generator){0};
    if (s.emulator && invocation->emulation->is_judged && !capture)
        try_on_target(s.recorder, op, invocation, *reads);
    if (s.emulator) pn_emulator_begin(emulator, b, invocation->emulation, !capture);
    lower_all(&s, op, invocation, reads);
    if (s.emulator) pn_emulator_end(emulator, b);
    if (capture && invocation->generator)
        pn_capture_note_draws(capture, invocation->generator, before);
    pn_status status = pn_recorder_commit(s.recorder);
    if (status == PN_OK)
        pn_count_operator(stream);
    else if (invocation->generator)
        *invocation->generator = before;
    return status;
}

// Reads the number that a lowering has asked for, and locks again. One that was asked during a
// capture is only dropped, since the lowering must ask again once the capture has ended.
static pn_status answer(pn_stream *stream, pn_reads *reads) {
    static const char action[] = "an operator whose result's shape depends on data";
    int device = stream->storages.device;
    if (!pn_capture_on(stream)) {
        pn_count_transfer();
        PN_TRY(pn_unlock_and_read(stream, reads->question, &reads->answers[reads->answer_count++]));
        return pn_lock(device, &stream);
    }
    pn_value_release(&pn_recorder_on(stream)->builder, reads->question);
    pn_unlock(PN_OK);
    return pn_lock_to_run(device, action, &stream);
}

static pn_status prepare_to_use(pn_stream *stream, const pn_arg *arg) {
    for (int i = 0; arg->kind == PN_ARG_LIST && i < arg->count; i++)
        PN_TRY(prepare_to_use(stream, &arg->items[i]));
    return arg->kind == PN_ARG_TENSOR ? pn_stream_prepare_to_use(stream, &arg->tensor) : PN_OK;
}

// Unlocks, and releases every verdict even if reading one fails.
static pn_status unlock_and_judge(const pn_invocation *invocation, const pn_emulator *emulator) {
    pn_status status = pn_unlock_after_operator();
    for (int i = 0; i < PN_EFFECT_COUNT; i++) {
        pn_stream *stream;
        if (!emulator->verdicts[i]) continue;
        PN_TRY(pn_lock(invocation->device, &stream));
        if (status == PN_OK) {
            status = pn_unlock_and_peek(stream, emulator->verdicts[i],
                                        &invocation->emulation->changes[i]);
        } else {
            pn_value_release(stream->builder, emulator->verdicts[i]);
            pn_unlock(status);
        }
    }
    return status;
}

pn_status pn_invoke(const pn_operator *op, const pn_invocation *invocation) {
    pn_stream *stream;
    for (int i = 0; i < invocation->result_count; i++)
        invocation->results[i].kind = PN_RESULT_ABSENT;
    PN_TRY(pn_lock(invocation->device, &stream));
    pn_reads reads = {0};
    pn_emulator emulator;
    pn_status status = PN_OK;
    for (int i = 0; stream->promises.count > 0 && i < invocation->arg_count && status == PN_OK; i++)
        status = prepare_to_use(stream, &invocation->args[i]);
    if (status == PN_OK) status = record(stream, op, invocation, &reads, &emulator);
    while (reads.question && !invocation->is_foreach) {
        PN_TRY(answer(stream, &reads));
        status = record(stream, op, invocation, &reads, &emulator);
    }
    pn_value_release(&pn_recorder_on(stream)->builder, reads.question);
    // A list that is refused on any target is tried again, one tensor at a time.
    if (status == PN_REFUSED && invocation->is_foreach && invocation->emulation)
        invocation->emulation->target_refusal[0] = '\0';
    if (status != PN_OK)
        pn_unlock(status);
    else
        status = invocation->emulation ? unlock_and_judge(invocation, &emulator)
                                       : pn_unlock_after_operator();
    for (int i = 0; i < invocation->result_count && status != PN_OK; i++)
        if (invocation->results[i].kind == PN_RESULT_NEW) pn_free(invocation->results[i].address);
    return status;
}

pn_status pn_has_lstm_kernel(int device, bool *has_kernel) {
    pn_stream *stream;
    PN_TRY(pn_lock(device, &stream));
    *has_kernel = pn_has_kernel(&pn_recorder_on(stream)->builder, PN_LSTM, PN_F32);
    return pn_unlock(PN_OK);
}
