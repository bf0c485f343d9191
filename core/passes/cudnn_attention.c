// cuDNN's kernels never hold the scores. Where they take the shapes, they do the work, and a few
// primitives around them give the answers that the IR defines. Anything else is expanded.
#include "passes/cudnn_attention.h"

#include "ir/compounds/attention.h"
#include "ir/formulas.h"
#include "passes/rewrite.h"

// JAX's fused_attention_stablehlo.py has the kernels' limits. Fewer queries or keys than
// LEAST_LENGTH leave most of a kernel's tile idle, and their scores are small.
enum { HEAD_SIZE_UNIT = 8, GREATEST_HEAD_SIZE = 128, LEAST_LENGTH = 32 };

static bool fits_the_kernels(const pn_value *node) {
    pn_attention_inputs in = pn_attention_inputs_of(node);
    int64_t queries = in.query->sizes[2], keys = in.key->sizes[2], size = in.query->sizes[3];
    if (size % HEAD_SIZE_UNIT != 0 || size > GREATEST_HEAD_SIZE || in.value->sizes[3] != size ||
        pn_least(queries, keys) < LEAST_LENGTH)
        return false;
    if (!(in.attributes.scale > 1e-9 && in.attributes.scale < 1e9)) return false;
    if (!in.mask) return true;
    bool has_odd_length = queries % 2 != 0 || keys % 2 != 0;
    return in.mask->dtype == in.query->dtype && !in.attributes.causal &&
           !(node->primitive == PN_ATTENTION_BACKWARD && has_odd_length);
}

// A mask without the batch or the heads, if it only repeats along those.
static pn_value *compact_mask(pn_builder *b, pn_value *mask) {
    int64_t strides[PN_MAX_RANK];
    pn_strides_of(mask, strides);
    mask = pn_opaque(b, mask);
    for (int axis = 0; axis < 2; axis++)
        if (strides[axis] == 0) mask = pn_slice(b, mask, axis, 0, 1);
    return mask;
}

static void attend(pn_builder *b, const pn_attention_inputs *in, pn_value **results) {
    pn_attention_inputs guarded = *in;
    if (in->attributes.causal) guarded.value = pn_finite_part(b, in->value);
    pn_value *out, *logsumexp;
    pn_attend(b, &guarded, &out, &logsumexp);
    if (in->attributes.causal) out = pn_with_visible_rest(b, in, out);
    if (in->mask) {
        pn_value *peak = pn_reduce(b, PN_FOLD_MAX, pn_widen(b, in->mask), 1 << 3);
        pn_value *is_hidden = pn_equals(b, peak, -INFINITY);
        out = pn_replace(b, out, is_hidden, 0);
        logsumexp = pn_replace(b, logsumexp, pn_reshape(b, is_hidden, 3, is_hidden->sizes), 0);
    }
    results[0] = pn_transpose(b, out, 1, 2);
    results[1] = logsumexp;
}

void pn_attend_by_cudnn(pn_builder *b, const pn_value *node, pn_value **results) {
    if (!fits_the_kernels(node)) {
        pn_expand_node(b, node, results);
        return;
    }
    pn_attention_inputs in = pn_attention_inputs_of(node);
    in.query = pn_opaque(b, in.query);
    in.key = pn_opaque(b, in.key);
    in.value = pn_opaque(b, in.value);
    if (in.mask) in.mask = compact_mask(b, in.mask);
    if (node->primitive == PN_ATTENTION) {
        attend(b, &in, results);
        return;
    }
    pn_value **x = node->operands;
    pn_attend_backward(b, &in, pn_opaque(b, x[3]), pn_opaque(b, x[4]), pn_opaque(b, x[5]), results);
    for (int i = 0; i < 3; i++)
        results[i] = pn_transpose(b, results[i], 1, 2);
}
