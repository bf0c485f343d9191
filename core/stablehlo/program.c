// The module around the nodes: parameters, arguments, donation, checks and results. The simplest
// primitives are translated here too.
#include "stablehlo/translate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/integer.h"
#include "base/status.h"
#include "stablehlo/updates.h"
#include "stablehlo/words.h"

enum { NOT_ALIASED = -1 };

hlo_term hlo_result_type(const hlo_writer *w, const pn_value *node) {
    return hlo_type(hlo_computed_dtype(w, node->dtype), node->rank, node->sizes);
}

pn_dtype hlo_index_dtype(hlo_term x) { return hlo_count(x) < INT32_MAX ? PN_I32 : PN_I64; }

static pn_number slot_value(const pn_slot *slot, const pn_graph *graph, int64_t argument) {
    if (slot->radix == 0) return pn_number_decode(&argument, graph->nodes[slot->node]->dtype);
    return pn_integer((int64_t)((uint64_t)argument / slot->unit % slot->radix));
}

void pn_stablehlo_pack(const pn_stablehlo *module, const pn_graph *graph, const int64_t *arguments,
                       pn_dtype dtype, void *vector) {
    char *next = vector;
    for (int64_t i = 0; i < module->slots.count; i++) {
        const pn_slot *slot = &module->slots.items[i];
        if (slot->dtype != dtype) continue;
        int64_t word = pn_number_encode(slot_value(slot, graph, arguments[slot->node]), dtype);
        memcpy(next, &word, (size_t)pn_dtype_size(dtype));
        next += pn_dtype_size(dtype);
    }
}

bool hlo_is_known(const hlo_writer *w, int node) {
    return w->scope.is_fixed || w->scope.graph->nodes[node]->has_constant_offset;
}

static pn_number known_value(const hlo_writer *w, pn_slot slot) {
    return slot_value(&slot, w->scope.graph, w->scope.graph->nodes[slot.node]->argument);
}

int64_t hlo_known_digit(const hlo_writer *w, pn_slot slot) { return known_value(w, slot).integer; }

// A vector's length is known only at the end, so its type goes by an alias.
hlo_term hlo_argument(hlo_writer *w, pn_slot slot) {
    if (hlo_is_known(w, slot.node)) return hlo_constant(w, slot.dtype, known_value(w, slot));
    if (pn_list_reserve(&w->module->slots, 1) == PN_OK)
        w->module->slots.items[w->module->slots.count++] = slot;
    else
        w->body.status = PN_OUT_OF_MEMORY;
    int64_t index = w->module->vector_lengths[slot.dtype]++;
    const char *name = pn_dtype_name(slot.dtype);
    hlo_term element = hlo_type(slot.dtype, 1, &(int64_t){1});
    element.id = ++w->last_id;
    pn_put(&w->body, "  %%%d = stablehlo.slice %%%ss [%" PRId64 ":%" PRId64 "] : (!%ss) -> ",
           element.id, name, index, index + 1, name);
    hlo_put_type(&w->body, element);
    pn_put(&w->body, "\n");
    return hlo_reshape(w, element, 0, NULL);
}

// Scalars are written when first used, since a random seed is only ever used in halves.
hlo_term hlo_operand(hlo_writer *w, const pn_value *node, int i) {
    const pn_value *operand = node->operands[i];
    hlo_term *term = &w->scope.terms[operand->index];
    if (term->id != 0) return *term;
    *term = hlo_argument(w, (pn_slot){operand->index, hlo_computed_dtype(w, operand->dtype)});
    if (!hlo_keeps_both_words(w, operand->dtype)) return *term;
    uint64_t word = (uint64_t)1 << 32;
    return *term = hlo_join(*term, hlo_argument(w, (pn_slot){operand->index, PN_I32, word, word}));
}

void hlo_give_result(hlo_writer *w, const pn_value *node, int number, hlo_term result) {
    for (int i = node->index + 1; i < w->scope.graph->node_count; i++) {
        const pn_value *user = w->scope.graph->nodes[i];
        if (user->primitive == PN_RESULT && user->operands[0] == node && user->variant == number)
            w->scope.terms[i] = result;
    }
}

static hlo_term translate_result(hlo_writer *w, const pn_value *node) {
    return w->scope.terms[node->index];
}

void hlo_enter(hlo_writer *w, const pn_graph *graph, hlo_term *terms, bool is_fixed) {
    w->scope = (hlo_scope){graph, terms, is_fixed};
    if (hlo_keeps_both_words(w, PN_I64) && !(w->scope.bounds = pn_find_bounds(graph)))
        w->body.status = pn_out_of_memory();
}

static hlo_term translate_constant(hlo_writer *w, const pn_value *node) {
    pn_number number = pn_number_decode(node->attributes, node->dtype);
    if (hlo_keeps_both_words(w, node->dtype)) return hlo_words_constant(w, number.integer);
    if (node->dtype == PN_I64 && hlo_is_narrowed(w, PN_I64)) // the extremes must stay extreme
        number.integer = pn_greatest(INT32_MIN, pn_least(number.integer, INT32_MAX));
    return hlo_constant(w, hlo_computed_dtype(w, node->dtype), number);
}

static hlo_term translate_iota(hlo_writer *w, const pn_value *node) {
    hlo_term flat = hlo_iota(w, hlo_type(hlo_computed_dtype(w, PN_I64), 1, &node->count), 0);
    return hlo_reshape(w, flat, node->rank, node->sizes);
}

static hlo_term translate_concatenate(hlo_writer *w, const pn_value *node) {
    hlo_term *pieces = calloc((size_t)node->operand_count, sizeof *pieces);
    if (!pieces) {
        w->body.status = pn_out_of_memory();
        return hlo_result_type(w, node);
    }
    for (int i = 0; i < node->operand_count; i++)
        pieces[i] = hlo_operand(w, node, i);
    hlo_term joined = hlo_concatenate(w, node->operand_count, pieces, pn_axis_of(node));
    free(pieces);
    return joined;
}

static hlo_term translate_reduce(hlo_writer *w, const pn_value *node) {
    return hlo_reduce(w, (pn_fold)node->variant, hlo_operand(w, node, 0),
                      *(const pn_axes *)node->attributes);
}

// Clamped here, whatever StableHLO promises, because not every chip keeps that promise.
hlo_term hlo_clamped_indices(hlo_writer *w, const pn_value *node) {
    hlo_term array = hlo_result_type(w, node->operands[0]);
    hlo_term indices = hlo_words_saturated(w, hlo_operand(w, node, 1));
    indices = hlo_with_integer(w, "maximum", indices, 0);
    indices = hlo_with_integer(w, "minimum", indices, array.sizes[pn_axis_of(node)] - 1);
    return hlo_convert(w, indices, hlo_index_dtype(array));
}

hlo_term hlo_translate_gather(hlo_writer *w, const pn_value *node) {
    hlo_term x = hlo_operand(w, node, 0);
    return hlo_gather(w, x, pn_axis_of(node), hlo_clamped_indices(w, node));
}

static hlo_term translate_scatter(hlo_writer *w, const pn_value *node) {
    hlo_term base = hlo_operand(w, node, 0), indices = hlo_clamped_indices(w, node);
    return hlo_scatter(w, (pn_scatter)node->variant, base, pn_axis_of(node), indices,
                       hlo_operand(w, node, 2));
}

static hlo_term translate_first_operand(hlo_writer *w, const pn_value *node) {
    return hlo_operand(w, node, 0);
}

// A pass has expanded the other compounds.
static hlo_translation *const translations[PN_PRIMITIVE_COUNT] = {
    [PN_CONSTANT] = translate_constant,
    [PN_IOTA] = translate_iota,
    [PN_RANDOM_BITS] = hlo_translate_random_bits,
    [PN_MAP] = hlo_translate_map,
    [PN_CONVERT] = hlo_translate_convert,
    [PN_BITCAST] = hlo_translate_bitcast,
    [PN_READ] = hlo_translate_read,
    [PN_WRITE] = hlo_translate_write,
    [PN_CONCATENATE] = translate_concatenate,
    [PN_REDUCE] = translate_reduce,
    [PN_SCAN] = hlo_translate_scan,
    [PN_SORT] = hlo_translate_sort,
    [PN_GATHER] = hlo_translate_gather,
    [PN_SCATTER] = translate_scatter,
    [PN_WINDOW] = hlo_translate_window,
    [PN_DOT] = hlo_translate_dot,
    [PN_CONVOLUTION] = hlo_translate_convolution,
    [PN_LOOP] = hlo_translate_loop,
    [PN_CUSTOM] = hlo_translate_custom,
    [PN_RESULT] = translate_result,
    [PN_CHECK] = translate_first_operand,
    [PN_COLLECTIVE] = hlo_translate_collective,
    [PN_ATTENTION] = hlo_translate_attention,
    [PN_ATTENTION_BACKWARD] = hlo_translate_attention_backward,
    [PN_FLOAT8_DOT] = hlo_translate_float8_dot,
    [PN_FOURIER] = hlo_translate_fourier,
    [PN_CHOLESKY] = hlo_translate_cholesky,
    [PN_SOLVE_TRIANGLE] = hlo_translate_solve_triangle,
};

static hlo_term translate(hlo_writer *w, const pn_value *node) {
    hlo_translation *of_two_words = hlo_int64_translation(w, node);
    hlo_term result = (of_two_words ? of_two_words : translations[node->primitive])(w, node);
    return result.high && pn_fits_32_bits(w->scope.bounds[node->index]) ? hlo_low(result) : result;
}

void hlo_write_node(hlo_writer *w, const pn_value *node) {
    if (translations[node->primitive])
        w->scope.terms[node->index] = translate(w, node);
    else if (node->primitive != PN_SCALAR)
        w->body.status = pn_fail(PN_FAILED, "a compound has no StableHLO");
}

// Whether the check failed, and the first invalid element.
static hlo_term verdict(hlo_writer *w, hlo_updates *updates, const pn_value *check) {
    hlo_term x = hlo_flatten(w, hlo_operand(w, check, 0));
    hlo_term valid = hlo_flatten(w, hlo_operand(w, check, 1));
    hlo_term positions = hlo_iota(w, hlo_type(hlo_index_dtype(x), 1, x.sizes), 0);
    hlo_term end = hlo_integer(w, positions, check->count);
    hlo_term first =
        hlo_reduce(w, PN_FOLD_MIN, hlo_select(w, valid, end, positions), (pn_axes){0, 1});
    hlo_term failed = hlo_compare(w, "LT", first, end), pair[2] = {hlo_flatten(w, failed)};
    if (updates->failures) updates->failures[w->module->check_count] = failed;
    w->module->check_count++;
    pair[1] = hlo_dynamic_slice(w, x, &first, &(int64_t){1});
    for (int i = 0; i < 2; i++)
        pair[i] = hlo_convert(w, pair[i], hlo_computed_dtype(w, PN_I64));
    return hlo_concatenate(w, 2, pair, 0);
}

static bool can_alias(const pn_value *input, const pn_value *output) {
    return input->is_donated && input->dtype == output->dtype && input->rank == output->rank &&
           memcmp(input->sizes, output->sizes, (size_t)input->rank * sizeof(int64_t)) == 0;
}

// Gives outputs the buffers of donated inputs. An output that updates an input chooses first, so
// that the update happens in place; `aliases` has an output's number for each node.
static void choose_aliases(const pn_graph *graph, int *aliases, bool *is_placed) {
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0, number = 0; i < graph->node_count; number += graph->nodes[i++]->is_output) {
            const pn_value *output = graph->nodes[i];
            if (!output->is_output || is_placed[i]) continue;
            int input = pass == 0 ? i : 0;
            for (const pn_value *n = output; pass == 0 && (n->earlier || n->operand_count > 0);
                 n = graph->nodes[input])
                input = (n->earlier ? n->earlier : n->operands[0])->index;
            for (int end = pass == 0 ? input + 1 : i; input < end && !is_placed[i]; input++) {
                is_placed[i] =
                    aliases[input] == NOT_ALIASED && can_alias(graph->nodes[input], output);
                if (is_placed[i]) aliases[input] = number;
            }
        }
}

static void write_parameters(const hlo_writer *w, const int *aliases, pn_text *text) {
    const char *separator = "";
    for (int i = 0, id = 1; i < w->scope.graph->node_count; i++) {
        if (w->scope.graph->nodes[i]->primitive != PN_INPUT) continue;
        pn_put(text, "%s\n    %%%d: ", separator, id++);
        hlo_put_type(text, hlo_stored_type(w, w->scope.graph->nodes[i]));
        if (aliases[i] != NOT_ALIASED) pn_put(text, " {tf.aliasing_output = %d : i32}", aliases[i]);
        separator = ",";
    }
    for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
        if (w->module->vector_lengths[dtype] == 0) continue;
        pn_put(text, "%s\n    %%%ss: !%ss", separator, pn_dtype_name(dtype), pn_dtype_name(dtype));
        separator = ",";
    }
}

static void write_module(const hlo_writer *w, const int *aliases, int count,
                         const hlo_term *results) {
    pn_text *text = &w->module->text;
    for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
        if (w->module->vector_lengths[dtype] == 0) continue;
        pn_put(text, "!%ss = ", pn_dtype_name(dtype));
        hlo_put_type(text, hlo_type(dtype, 1, &w->module->vector_lengths[dtype]));
        pn_put(text, "\n");
    }
    // With no break before it, a lone kernel's module keeps its line numbers.
    pn_put_bytes(text, w->aliases.data, w->aliases.length);
    pn_put(text, "module @ponte {%s", w->functions.length > 0 ? " " : "\n");
    pn_put_bytes(text, w->functions.data, w->functions.length);
    pn_put(text, "func.func public @main(");
    write_parameters(w, aliases, text);
    pn_put(text, "\n) -> (");
    hlo_put_types(text, count, results);
    pn_put(text, ") {\n");
    pn_put_bytes(text, w->body.data, w->body.length);
    pn_put(text, "  func.return");
    for (int i = 0; i < count; i++)
        pn_put(text, "%s %%%d", i ? "," : "", results[i].id);
    pn_put(text, "%s", count ? " : " : "");
    hlo_put_types(text, count, results);
    pn_put(text, "\n}\n}\n");
}

// `results` has room for the outputs and then one term for each check. Returns how many it has.
static int write_body(hlo_writer *w, hlo_updates *updates, hlo_term *results) {
    const pn_graph *graph = w->scope.graph;
    hlo_term *verdicts = results + graph->output_count;
    w->last_id = graph->input_count;
    for (int i = 0, inputs = 0, outputs = 0, checks = 0; i < graph->node_count; i++) {
        const pn_value *node = graph->nodes[i];
        if (node->primitive == PN_CHECK && !w->scope.is_fixed)
            verdicts[checks++] = verdict(w, updates, node);
        if (node->primitive == PN_INPUT) {
            hlo_term parameter = hlo_stored_type(w, node);
            parameter.id = ++inputs;
            w->scope.terms[i] = hlo_from_stored(w, parameter, node->dtype);
        } else if (updates->is_guarded && updates->is_guarded[i]) {
            w->scope.terms[i] = hlo_translate_guarded(w, updates, node, translate);
        } else {
            hlo_write_node(w, node);
        }
        if (w->body.status != PN_OK) return 0; // later nodes would find a term with no shape
        if (node->is_output) results[outputs++] = hlo_to_stored(w, w->scope.terms[i], node->dtype);
    }
    if (w->module->check_count == 0) return graph->output_count;
    verdicts[0] = hlo_to_stored(w, hlo_concatenate(w, w->module->check_count, verdicts, 0), PN_I64);
    return graph->output_count + 1;
}

pn_status pn_stablehlo_write(pn_stablehlo *module, const pn_graph *graph, const pn_dialect *dialect,
                             bool stands_alone) {
    pn_arena arena = {0};
    hlo_writer w = {.dialect = dialect, .module = module};
    *module = (pn_stablehlo){0};
    hlo_enter(&w, graph, pn_arena_new(&arena, hlo_term, graph->node_count), stands_alone);
    hlo_term *results = pn_arena_new(&arena, hlo_term, graph->output_count + graph->node_count);
    int *aliases = pn_arena_new(&arena, int, graph->node_count);
    bool *is_placed = pn_arena_new(&arena, bool, graph->node_count);
    hlo_updates updates = {0};
    bool has_guards = graph->has_checks && graph->has_updated_outputs && !stands_alone;
    if (w.scope.terms && results && aliases && is_placed &&
        (!has_guards || hlo_updates_find(&updates, graph, &arena) == PN_OK)) {
        for (int i = 0; i < graph->node_count; i++)
            aliases[i] = NOT_ALIASED;
        if (!stands_alone) choose_aliases(graph, aliases, is_placed);
        int count = write_body(&w, &updates, results);
        write_module(&w, aliases, count, results);
    } else {
        w.body.status = PN_OUT_OF_MEMORY;
    }
    pn_status status = module->text.status;
    pn_text *parts[] = {&w.aliases, &w.functions, &w.body};
    for (int i = 0; i < PN_LENGTH(parts); i++) {
        if (parts[i]->status != PN_OK) status = parts[i]->status;
        pn_text_free(parts[i]);
    }
    free(w.scope.bounds);
    pn_arena_clear(&arena);
    return status;
}

void pn_stablehlo_free(pn_stablehlo *module) {
    pn_text_free(&module->text);
    free(module->slots.items);
    *module = (pn_stablehlo){0};
}
