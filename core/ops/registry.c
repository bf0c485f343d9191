// Every family of operators.
#include "ops/forms/call.h"

#define FAMILIES(X)                                                                                \
    X(activation)                                                                                  \
    X(adaptive_pooling)                                                                            \
    X(arithmetic)                                                                                  \
    X(attention)                                                                                   \
    X(batch_norm)                                                                                  \
    X(bessel)                                                                                      \
    X(bins)                                                                                        \
    X(choices)                                                                                     \
    X(compare)                                                                                     \
    X(complex)                                                                                     \
    X(convolution)                                                                                 \
    X(copy)                                                                                        \
    X(ctc_loss)                                                                                    \
    X(distance)                                                                                    \
    X(distributions)                                                                               \
    X(embedding)                                                                                   \
    X(error_function)                                                                              \
    X(factorizations)                                                                              \
    X(factory)                                                                                     \
    X(float_bits)                                                                                  \
    X(fourier)                                                                                     \
    X(gamma)                                                                                       \
    X(gather)                                                                                      \
    X(grid_sampling)                                                                               \
    X(grouped_matmul)                                                                              \
    X(incomplete_gamma)                                                                            \
    X(jagged)                                                                                      \
    X(layer_norm)                                                                                  \
    X(linalg)                                                                                      \
    X(loss)                                                                                        \
    X(loss_scaling)                                                                                \
    X(margin_loss)                                                                                 \
    X(mask)                                                                                        \
    X(math)                                                                                        \
    X(matmul)                                                                                      \
    X(optimizer)                                                                                   \
    X(patches)                                                                                     \
    X(polynomials)                                                                                 \
    X(pooling)                                                                                     \
    X(quantization)                                                                                \
    X(recurrent)                                                                                   \
    X(reduction)                                                                                   \
    X(rejection)                                                                                   \
    X(resampling)                                                                                  \
    X(scaled_matmul)                                                                               \
    X(scans)                                                                                       \
    X(scatter)                                                                                     \
    X(segments)                                                                                    \
    X(sets)                                                                                        \
    X(shape)                                                                                       \
    X(shuffles)                                                                                    \
    X(softmax)                                                                                     \
    X(solving)                                                                                     \
    X(sorting)                                                                                     \
    X(subscript)                                                                                   \
    X(transformer)                                                                                 \
    X(trilinear)                                                                                   \
    X(weight_norm)

#define DECLARE(name) extern const pn_operator pn_##name##_operators[];
#define LIST(name) pn_##name##_operators,
FAMILIES(DECLARE)

const pn_operator *pn_operator_at(int index) {
    static const pn_operator *const families[] = {FAMILIES(LIST)};
    for (int family = 0; family < PN_LENGTH(families); family++)
        for (const pn_operator *op = families[family]; op->overloads; op++)
            if (index-- == 0) return op;
    return NULL;
}

const char *pn_operator_overloads(const pn_operator *op) { return op->overloads; }

bool pn_operator_is_elementwise(const pn_operator *op) { return op->roles != NULL; }
