// The life of a value. Each is one allocation, with its sizes, attributes and operands behind it.
#include "ir/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "ir/work.h"

pn_value *pn_placeholder(void) {
    static const int64_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    _Static_assert(PN_LENGTH(ones) == PN_MAX_RANK, "one size for each axis");
    static pn_live_value placeholder = {
        {.primitive = PN_CONSTANT, .dtype = PN_F32, .count = 1, .sizes = ones, .attributes = ones}};
    return &placeholder.value;
}

pn_value *pn_builder_fail(pn_builder *b, pn_status status, const char *format, ...) {
    if (b->status != PN_OK) return pn_placeholder();
    char message[PN_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    b->status = pn_fail(status, "%s", message);
    return pn_placeholder();
}

// A flush frees values by the hundred, far more than malloc keeps at hand. A sanitizer must see
// every death.
enum { USUAL_BYTES = sizeof(pn_live_value) + 12 * sizeof(int64_t) };
#if defined(__SANITIZE_ADDRESS__)
enum { MOST_SPARES = 0 };
#else
enum { MOST_SPARES = 4096 };
#endif

static pn_live_value *take_memory(pn_builder *b, size_t bytes) {
    if (bytes > USUAL_BYTES) return malloc(bytes);
    pn_live_value *spare = b->spares;
    if (!spare) return malloc(USUAL_BYTES);
    b->spares = spare->next;
    b->spare_count--;
    return spare;
}

static void return_memory(pn_builder *b, pn_live_value *live) {
    if (!live->is_recyclable || b->spare_count >= MOST_SPARES) {
        free(live);
        return;
    }
    live->next = b->spares;
    b->spares = live;
    b->spare_count++;
}

void pn_builder_close(pn_builder *b) {
    for (pn_live_value *live = b->first; live; live = live->next)
        pn_graph_release(live->value.region);
    pn_live_value *lists[] = {b->first, b->parameters, b->spares};
    for (int i = 0; i < PN_LENGTH(lists); i++)
        while (lists[i]) {
            pn_live_value *next = lists[i]->next;
            free(lists[i]);
            lists[i] = next;
        }
    b->first = b->last = b->parameters = b->spares = NULL;
}

static pn_live_value *allocate(pn_builder *b, const pn_value *description, int64_t count) {
    size_t bytes = sizeof(pn_live_value) + pn_array_bytes(description);
    pn_live_value *live = take_memory(b, bytes);
    if (!live) return NULL;
    pn_value *value = &live->value;
    memcpy(value, description, offsetof(pn_value, origin));
    pn_move_arrays(value, live + 1);
    value->count = count;
    value->earlier = NULL;
    value->origin = b->origin;
    value->index = value->source = -1;
    value->keeps_argument = value->is_output = value->is_donated = false;
    value->has_constant_offset = value->is_padded = false;
    live->buffer = NULL;
    live->correlation = b->correlation;
    live->serial = ++b->last_serial;
    live->thread = b->thread;
    live->holders = 1;
    live->users = 0;
    live->is_recyclable = bytes <= USUAL_BYTES;
    live->must_run = live->is_deterministic = live->is_parameter = live->is_chosen = false;
    live->previous = live->next = NULL;
    for (int i = 0; i < value->operand_count; i++)
        pn_live(value->operands[i])->users++;
    if (value->region) pn_graph_retain(value->region);
    return live;
}

static void classify_check(pn_builder *b, pn_value *check) {
    if (b->settings.is_in_derivative && b->settings.is_in_derivative())
        check->variant = PN_CHECK_REPEATED;
    b->check_count++;
    b->first_check_count += check->variant == PN_CHECK_FIRST;
}

static pn_value *append(pn_builder *b, const pn_value *description, int64_t count) {
    if (b->status != PN_OK) return pn_placeholder();
    pn_live_value *live = allocate(b, description, count);
    if (!live) return pn_builder_fail(b, PN_OUT_OF_MEMORY, "out of host memory");
    if (description->primitive == PN_CHECK) classify_check(b, &live->value);
    live->is_deterministic = b->settings.is_deterministic && b->settings.is_deterministic();
    live->previous = b->last;
    *(b->last ? &b->last->next : &b->first) = live;
    b->last = live;
    b->pending_count++;
    b->fresh_count++;
    return &live->value;
}

pn_value *pn_record_zeros(pn_builder *b, const pn_value *description) {
    static const int64_t zeros[PN_MAX_RANK];
    pn_value shell = {.primitive = PN_CONSTANT,
                      .dtype = description->dtype,
                      .attributes = zeros,
                      .attribute_words = 1};
    pn_value *constant = append(b, &shell, 1);
    if (description->rank == 0) return constant;
    shell.primitive = PN_READ;
    shell.rank = shell.attribute_words = description->rank;
    shell.sizes = description->sizes;
    shell.operands = &constant;
    shell.operand_count = 1;
    return append(b, &shell, pn_product(shell.sizes, shell.rank));
}

// A number of a missing dtype does no harm until something computes with it.
static void refuse_missing_dtypes(pn_builder *b, const pn_value *description) {
    bool is_number = description->primitive == PN_SCALAR || description->primitive == PN_CONSTANT;
    for (int i = is_number ? 0 : -1; i < description->operand_count; i++) {
        const pn_value *x = i < 0 ? description : description->operands[i];
        // A target takes the seed and the counter of random bits in whatever pieces it likes.
        if ((b->settings.missing_dtypes >> x->dtype & 1) &&
            description->primitive != PN_RANDOM_BITS)
            pn_refuse(b, "the target has no %s, and PONTE_NARROW does not allow 32 bits instead",
                      pn_dtype_name(x->dtype));
    }
}

static pn_value *rewrite(pn_builder *b, const pn_value *description) {
    pn_rewriter *rewriter = b->settings.rewriter;
    b->settings.rewriter = rewriter->next;
    pn_value *value = rewriter->rewrite(rewriter, b, description);
    b->settings.rewriter = rewriter;
    return value;
}

pn_value *pn_record(pn_builder *b, const pn_value *description) {
    if (b->status != PN_OK) return pn_placeholder();
    if (description->rank > PN_MAX_RANK)
        return pn_refuse(b, "more than %d dimensions", PN_MAX_RANK);
    // Sizes must fit even beside a zero, so that any product of some of them is safe.
    int64_t bytes = pn_dtype_size(description->dtype), count = 1;
    for (int i = 0; i < description->rank; i++) {
        int64_t size = description->sizes[i];
        if (size < 0 || !pn_multiply(bytes, pn_greatest(size, 1), &bytes))
            return pn_refuse(b, "a size is negative, or the sizes overflow");
        count *= size;
    }
    if (count == 0) return pn_record_zeros(b, description);
    if (b->settings.rewriter) return rewrite(b, description);
    if (b->settings.missing_dtypes) refuse_missing_dtypes(b, description);
    if (description->primitive == PN_READ) return append(b, description, count);
    b->matmul_flops += pn_product_flops(description);
    if (b->status == PN_OK && bytes > b->settings.largest_bytes)
        b->status = pn_over_memory_limit(bytes, -1, b->settings.largest_bytes);
    b->largest_fresh_bytes = pn_greatest(b->largest_fresh_bytes, bytes);
    return append(b, description, count);
}

static pn_live_value *allocate_input(pn_builder *b, pn_dtype dtype, int rank,
                                     const int64_t *sizes) {
    pn_value description = {.primitive = PN_INPUT, .dtype = dtype, .rank = rank, .sizes = sizes};
    return allocate(b, &description, pn_product(sizes, rank));
}

pn_status pn_input_create(pn_builder *b, struct pn_buffer *buffer, pn_dtype dtype, int rank,
                          const int64_t *sizes, pn_value **input) {
    pn_live_value *live = allocate_input(b, dtype, rank, sizes);
    *input = live ? &live->value : NULL;
    if (live) live->buffer = buffer;
    if (!live && buffer) b->settings.release_buffer(b->settings.context, buffer);
    return live ? PN_OK : pn_out_of_memory();
}

pn_value *pn_parameter_like(pn_builder *b, const pn_value *like) {
    if (b->status != PN_OK) return pn_placeholder();
    pn_live_value *live = allocate_input(b, like->dtype, like->rank, like->sizes);
    if (!live) return pn_builder_fail(b, PN_OUT_OF_MEMORY, "out of host memory");
    live->is_parameter = true;
    live->serial = 0; // it stands for what existed before anything was recorded
    live->next = b->parameters;
    b->parameters = live;
    return &live->value;
}

// A graph lists a value after all that it uses, and an older value may be another storage's too.
static bool can_replace(const pn_builder *b, const pn_value *value, const pn_value *earlier) {
    uint64_t serial = pn_live(value)->serial;
    return serial > b->finished_serial && serial > pn_live(earlier)->serial && !value->earlier &&
           value->primitive != PN_READ;
}

pn_value *pn_value_replacing(pn_builder *b, pn_value *value, pn_value *earlier) {
    bool is_upload = value->primitive == PN_INPUT && pn_live(value)->serial > b->finished_serial;
    if (!earlier || earlier == value || is_upload || pn_bytes_of(value) != pn_bytes_of(earlier))
        return value;
    if (!can_replace(b, value, earlier))
        value = pn_record(b, &(pn_value){.primitive = PN_MAP,
                                         .variant = PN_COPY,
                                         .dtype = value->dtype,
                                         .rank = value->rank,
                                         .sizes = value->sizes,
                                         .operands = &value,
                                         .operand_count = 1});
    if (b->status != PN_OK || !can_replace(b, value, earlier)) return value;
    value->earlier = earlier;
    pn_live(earlier)->users++;
    return value;
}

static void unlink_pending(pn_builder *b, pn_live_value *live) {
    if (live->value.primitive == PN_INPUT) return;
    *(live->previous ? &live->previous->next : &b->first) = live->next;
    *(live->next ? &live->next->previous : &b->last) = live->previous;
    b->pending_count--;
}

// The dead form a stack, linked through `next`: recursion would overflow on a long chain.
static pn_live_value *push_if_dead(pn_builder *b, pn_live_value *live, pn_live_value *dead) {
    if (live->holders > 0 || live->users > 0) return dead;
    unlink_pending(b, live);
    live->next = dead;
    return live;
}

static pn_live_value *stop_using(pn_builder *b, pn_value *value, pn_live_value *dead) {
    pn_live(value)->users--;
    return push_if_dead(b, pn_live(value), dead);
}

static pn_live_value *drop_operands(pn_builder *b, pn_value *value, pn_live_value *dead) {
    for (int i = 0; i < value->operand_count; i++)
        dead = stop_using(b, value->operands[i], dead);
    if (value->earlier) dead = stop_using(b, value->earlier, dead);
    if (value->region) pn_graph_release(value->region);
    value->operand_count = 0;
    value->earlier = NULL;
    value->region = NULL;
    return dead;
}

static void free_dead(pn_builder *b, pn_live_value *dead) {
    while (dead) {
        pn_live_value *live = dead;
        dead = drop_operands(b, &live->value, live->next);
        if (live->buffer) b->settings.release_buffer(b->settings.context, live->buffer);
        return_memory(b, live);
    }
}

void pn_value_release(pn_builder *b, pn_value *value) {
    if (!value) return;
    pn_live(value)->holders--;
    free_dead(b, push_if_dead(b, pn_live(value), NULL));
}

pn_status pn_builder_finish(pn_builder *b) {
    pn_status status = b->status;
    // Newest first, so each release leaves the older fresh values alone.
    for (pn_live_value *live = b->last; b->fresh_count > 0; b->fresh_count--) {
        pn_live_value *previous = live->previous;
        live->must_run = pn_must_run(&live->value) && status == PN_OK;
        live->users += live->must_run;
        pn_value_release(b, &live->value);
        live = previous;
    }
    b->status = PN_OK;
    b->finished_serial = b->last_serial;
    b->largest_fresh_bytes = 0;
    return status;
}

void pn_value_settle(pn_builder *b, pn_value *value, struct pn_buffer *buffer) {
    pn_live_value *live = pn_live(value);
    live->users -= live->must_run;
    unlink_pending(b, live);
    value->primitive = PN_INPUT;
    value->variant = value->attribute_words = 0;
    live->buffer = buffer;
    free_dead(b, drop_operands(b, value, NULL));
}

void pn_value_discharge(pn_builder *b, pn_value *value) {
    if (!pn_live(value)->must_run) return;
    pn_live(value)->must_run = false;
    free_dead(b, stop_using(b, value, NULL));
}

void pn_builder_discharge_all(pn_builder *b) {
    // Nothing pending is newer than the last value, so only its own duty to run keeps it.
    while (b->last) // NOLINT(clang-analyzer-unix.Malloc): freeing it moves `last` back
        free_dead(b, stop_using(b, &b->last->value, NULL));
}
