#include "ir/work.h"

#include "base/integer.h"

static double convolution_flops(const pn_value *d) {
    const pn_value *first = d->operands[0], *second = d->operands[1];
    const int64_t *weight = d->variant == PN_CONVOLVE_WEIGHT ? d->sizes : second->sizes;
    int64_t outputs = d->variant == PN_CONVOLVE_OUTPUT  ? pn_product(d->sizes, d->rank)
                      : d->variant == PN_CONVOLVE_INPUT ? first->count
                                                        : second->count;
    return 2.0 * (double)outputs * (double)pn_product(weight + 1, d->rank - 1);
}

// So many products along the queries' size, and so many along the values'.
static double attention_flops(const pn_value *d, int along_query, int along_value) {
    const int64_t *query = d->operands[0]->sizes, *value = d->operands[2]->sizes;
    double scores = (double)pn_product(query, 3) * (double)value[2];
    return 2 * scores * (along_query * (double)query[3] + along_value * (double)value[3]);
}

double pn_product_flops(const pn_value *description) {
    const pn_value *d = description;
    switch (d->primitive) {
    case PN_DOT:
    case PN_QUANTIZED_DOT:
    case PN_INT4_DOT:
    case PN_FLOAT8_DOT:
        return 2 * (double)pn_product(d->sizes, d->rank) *
               (double)d->operands[0]->sizes[d->rank - 1];
    case PN_CONVOLUTION: return convolution_flops(d);
    case PN_ATTENTION: return attention_flops(d, 1, 1);
    case PN_ATTENTION_BACKWARD: return attention_flops(d, 3, 2);
    case PN_GROUPED_DOT: return 2 * (double)d->operands[0]->count * (double)d->sizes[d->rank - 1];
    case PN_LSTM:
    case PN_LSTM_BACKWARD:
        return 2 * (double)pn_product(d->sizes, 2) * (double)d->operands[1]->count;
    default: return 0;
    }
}
