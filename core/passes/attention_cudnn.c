// cuDNN's kernels never hold the scores. Where they take the shapes, they do the work, and a few
// primitives around them give the answers that the IR defines. Anything else is expanded.
#include "passes/attention.h"

#include "base/integer.h"

// JAX's fused_attention_stablehlo.py has the kernels' limits. Fewer queries or keys than
// LEAST_LENGTH leave most of a kernel's tile idle, and their scores are small.
enum { HEAD_SIZE_UNIT = 8, GREATEST_HEAD_SIZE = 128, LEAST_LENGTH = 32 };

// The kernels also take a mask, but it is not known what they give for a row that is all hidden.
static bool fits_the_kernels(const pn_value *node) {
    pn_attention_inputs in = pn_attention_inputs_of(node);
    int64_t queries = in.query->sizes[2], keys = in.key->sizes[2], size = in.query->sizes[3];
    return !in.mask && !in.seeds && size % HEAD_SIZE_UNIT == 0 && size <= GREATEST_HEAD_SIZE &&
           in.value->sizes[3] == size && pn_least(queries, keys) >= LEAST_LENGTH &&
           in.attributes.scale > 1e-9 && in.attributes.scale < 1e9;
}

static void attend(pn_builder *b, const pn_attention_inputs *in, pn_value **results) {
    pn_attention_inputs guarded = *in;
    if (in->attributes.causal) guarded.value = pn_finite_part(b, in->value);
    pn_attend(b, &guarded, results);
    if (in->attributes.causal) results[0] = pn_with_visible_rest(b, in, results[0]);
}

void pn_attend_by_cudnn(pn_builder *b, const pn_value *node, pn_value **results) {
    if (!fits_the_kernels(node)) {
        pn_attend_in_blocks(b, node, results);
        return;
    }
    pn_attention_inputs in = pn_opaque_attention_inputs(b, node);
    if (b->status == PN_OK) (in.grad_out ? pn_attend_backward : attend)(b, &in, results);
    if (b->status == PN_OK) pn_order_as_compound(b, node, results);
}
