#include "ir/compounds/quantized.h"

#include "ir/compounds/compound.h"
#include "ir/formulas.h"

static pn_value *record_product(pn_builder *b, pn_primitive primitive, pn_value **operands) {
    pn_value *product;
    pn_record_compound(
        b, 1,
        &(pn_value){.primitive = primitive,
                    .variant = (int)pn_precision_now(b),
                    .dtype = pn_math_dtype(operands[0]->dtype),
                    .rank = 2,
                    .sizes = (int64_t[]){operands[0]->sizes[0], operands[1]->sizes[0]},
                    .operands = operands,
                    .operand_count = 3},
        &product);
    return product;
}

pn_value *pn_quantized_dot(pn_builder *b, pn_value *x, pn_value *weights, pn_value *scales) {
    if (x->rank != 2 || weights->rank != 2 || x->sizes[1] != weights->sizes[1] ||
        !pn_is_float(x->dtype) || weights->dtype != PN_I8 || scales->dtype != x->dtype ||
        !pn_has_shape(scales, 1, weights->sizes))
        return pn_refuse(b, "the operands cannot be multiplied");
    return record_product(b, PN_QUANTIZED_DOT, (pn_value *[]){x, weights, scales});
}

void pn_expand_quantized_dot(pn_builder *b, const pn_value *compound, pn_value **results) {
    pn_value *x = compound->operands[0], *weights = pn_convert(b, compound->operands[1], x->dtype);
    pn_value *product =
        pn_dot_at(b, (pn_precision)compound->variant, x, pn_transpose(b, weights, 0, 1));
    results[0] = pn_mul(b, product, pn_widen(b, compound->operands[2]));
}

pn_value *pn_int4_dot(pn_builder *b, pn_value *x, pn_value *codes, pn_value *ranges) {
    if (x->rank != 2 || codes->rank != 2 || ranges->rank != 3 || !pn_is_float(x->dtype) ||
        codes->dtype != PN_U8 || ranges->dtype != PN_BF16 || x->sizes[1] != 2 * codes->sizes[1] ||
        !pn_has_shape(ranges, PN_SIZES(codes->sizes[0], ranges->sizes[1], 2)))
        return pn_refuse(b, "the operands cannot be multiplied");
    int64_t group = x->sizes[1] / pn_greatest(ranges->sizes[1], 1);
    if (group * ranges->sizes[1] != x->sizes[1] || group < PN_SHORTEST_GROUP ||
        group > PN_LONGEST_GROUP || (group & (group - 1)) != 0)
        return pn_refuse(b, "a group's length is not a power of two from 32 to 256");
    return record_product(b, PN_INT4_DOT, (pn_value *[]){x, codes, ranges});
}

void pn_expand_int4_dot(pn_builder *b, const pn_value *compound, pn_value **results) {
    pn_value *x = compound->operands[0], *ranges = pn_convert(b, compound->operands[2], PN_F32);
    int64_t columns = compound->sizes[1], depth = x->sizes[1];
    int64_t groups = compound->operands[2]->sizes[1];
    pn_value *bytes = pn_unsqueeze(b, pn_convert(b, compound->operands[1], PN_I32), 2);
    pn_value *shifts = pn_times(b, pn_convert(b, pn_iota(b, 2), PN_I32), 4);
    pn_value *codes = pn_convert(b, pn_masked(b, pn_shift_right(b, bytes, shifts), 15), PN_F32);
    codes = pn_reshape(b, codes, PN_SIZES(columns, groups, depth / groups));
    pn_value *weights =
        pn_add(b, pn_mul(b, codes, pn_slice(b, ranges, 2, 0, 1)), pn_slice(b, ranges, 2, 1, 1));
    weights = pn_reshape(b, pn_convert(b, weights, x->dtype), PN_SIZES(columns, depth));
    results[0] = pn_dot_at(b, (pn_precision)compound->variant, x, pn_transpose(b, weights, 0, 1));
}
