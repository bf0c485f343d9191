// Attention as cuDNN's fused kernels, through the custom calls that XLA's GPU compiler has for
// them. Their arrays are [batch, length, heads, size] in memory.
#include <inttypes.h>

#include "base/integer.h"
#include "ir/compounds/attention.h"
#include "stablehlo/translate.h"

static hlo_term exchange_heads_and_length(hlo_writer *w, hlo_term x) {
    return hlo_transpose(w, x, (int64_t[]){0, 2, 1, 3});
}

static hlo_term array_at(hlo_writer *w, const pn_value *node, int i) {
    return exchange_heads_and_length(w, hlo_operand(w, node, i));
}

// A CudnnfMHABackendConfig, as JSON with single quotes. It names the axes of each of the products,
// with the scores as [batch, heads, queries, keys]. The scale has no point, which a locale may
// change.
static void put_configuration(pn_text *text, const pn_value *node) {
    static const struct {
        const char *name;
        int left_contracted, right_contracted, left_heads;
    } products[] = {
        {"bmm1", 3, 3, 2},
        {"bmm2", 3, 1, 1},
        {"bmm1_grad_gemm1", 2, 1, 1},
        {"bmm1_grad_gemm2", 3, 1, 1},
        {"bmm2_grad_gemm1", 2, 1, 1},
        {"bmm2_grad_gemm2", 3, 3, 2},
    };
    pn_attention_inputs in = pn_attention_inputs_of(node);
    pn_put(text,
           "{'cudnn_fmha_backend_config': {'algorithm': {'math_type': 'TENSOR_OP_MATH', "
           "'tuning_knobs': {'17': 1, '24': 0}, 'is_cudnn_frontend': true, 'workspace_size': 0}, "
           "'is_flash_attention': true, 'max_seg_per_batch': 1, 'mask_type': '%s', 'fmha_scale': "
           "%.0fe-30, ",
           in.attributes.causal ? "CAUSAL" : "NO_MASK", in.attributes.scale * 1e30);
    bool is_forward = node->primitive == PN_ATTENTION;
    for (int i = is_forward ? 0 : 2; i < (is_forward ? 2 : PN_LENGTH(products)); i++)
        pn_put(text,
               "'%s_dot_dimension_numbers': {'lhs_contracting_dimensions': [%d], "
               "'rhs_contracting_dimensions': [%d], 'lhs_batch_dimensions': [0, %d], "
               "'rhs_batch_dimensions': [0, 2]}, ",
               products[i].name, products[i].left_contracted, products[i].right_contracted,
               products[i].left_heads);
    pn_put(text, "'intermediate_tensor_shape': {'element_type': '%s', 'dimensions': [",
           in.query->dtype == PN_BF16 ? "BF16" : "F16");
    pn_put_integers(text, 3, in.query->sizes);
    pn_put(text,
           ", %" PRId64 "], 'is_dynamic_dimension': [false, false, false, false], "
           "'layout': {'minor_to_major': [3, 2, 1, 0]}}}}",
           in.key->sizes[2]);
}

static void put_quoted_configuration(pn_text *text, const pn_value *node) {
    pn_text json = {0};
    put_configuration(&json, node);
    for (int64_t i = 0; i < json.length; i++)
        pn_put(text, json.data[i] == '\'' ? "\\22" : "%c", json.data[i]);
    if (json.status != PN_OK) text->status = json.status;
    pn_text_free(&json);
}

// A result of rank 4 is given as [batch, heads, length, size], though it lies as the others do.
static void put_layouts(pn_text *text, int count, const hlo_term *terms, bool are_results) {
    static const char *const orders[] = {[1] = "0", [3] = "2, 1, 0", [4] = "3, 2, 1, 0"};
    pn_put(text, ", %s_layouts = [", are_results ? "result" : "operand");
    for (int i = 0; i < count; i++)
        pn_put(text, "%sdense<[%s]> : tensor<%dxindex>", i ? ", " : "",
               are_results && terms[i].rank == 4 ? "3, 1, 2, 0" : orders[terms[i].rank],
               terms[i].rank);
    pn_put(text, "]");
}

// `results` has their types, and room for a workspace, whose size the compiler will choose.
static hlo_term call_kernel(hlo_writer *w, const pn_value *node, int count,
                            const hlo_term *operands, int result_count, hlo_term *results) {
    results[result_count] = hlo_type(PN_U8, 1, &(int64_t){0});
    hlo_begin_several(w, result_count + 1, "custom_call", count, operands);
    pn_put(&w->body, " {call_target_name = \"__cudnn$fmhaSoftmax%s\", backend_config = \"",
           node->primitive == PN_ATTENTION ? "" : "Backward");
    put_quoted_configuration(&w->body, node);
    pn_put(&w->body, "\", api_version = 2 : i32");
    put_layouts(&w->body, count, operands, false);
    put_layouts(&w->body, result_count + 1, results, true);
    pn_put(&w->body, "}");
    hlo_end_several(w, result_count + 1, results);
    for (int i = 0; i < result_count; i++) {
        if (results[i].rank == 4)
            results[i] = hlo_convert(w, exchange_heads_and_length(w, results[i]), node->dtype);
        if (i > 0) hlo_give_result(w, node, i, results[i]);
    }
    return results[0];
}

hlo_term hlo_translate_attention(hlo_writer *w, const pn_value *node) {
    hlo_term operands[3], query = hlo_result_type(w, node->operands[0]);
    for (int i = 0; i < 3; i++)
        operands[i] = array_at(w, node, i);
    hlo_term results[3] = {query, hlo_type(PN_F32, 3, query.sizes)};
    return call_kernel(w, node, PN_LENGTH(operands), operands, 2, results);
}

hlo_term hlo_translate_attention_backward(hlo_writer *w, const pn_value *node) {
    enum { OUT = 3, LOGSUMEXP, GRAD_OUT };
    hlo_term operands[6], results[4];
    for (int i = 0; i < 3; i++) {
        operands[i] = array_at(w, node, i);
        results[i] = hlo_result_type(w, node->operands[i]);
    }
    operands[3] = hlo_operand(w, node, LOGSUMEXP);
    operands[4] = array_at(w, node, GRAD_OUT);
    operands[5] = array_at(w, node, OUT);
    return call_kernel(w, node, PN_LENGTH(operands), operands, 3, results);
}
