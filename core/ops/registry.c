// Every family of operators.
#include "ops/call.h"

#define FAMILIES(X)                                                                                \
    X(activation)                                                                                  \
    X(adaptive)                                                                                    \
    X(arithmetic)                                                                                  \
    X(attention)                                                                                   \
    X(bags)                                                                                        \
    X(batch_norm)                                                                                  \
    X(bessel)                                                                                      \
    X(bins)                                                                                        \
    X(compare)                                                                                     \
    X(complex)                                                                                     \
    X(convolution)                                                                                 \
    X(copy)                                                                                        \
    X(ctc)                                                                                         \
    X(distance)                                                                                    \
    X(error)                                                                                       \
    X(factory)                                                                                     \
    X(float8)                                                                                      \
    X(floats)                                                                                      \
    X(fourier)                                                                                     \
    X(gamma)                                                                                       \
    X(grid)                                                                                        \
    X(grouped)                                                                                     \
    X(incomplete)                                                                                  \
    X(indexing)                                                                                    \
    X(linalg)                                                                                      \
    X(loss)                                                                                        \
    X(margin)                                                                                      \
    X(mask)                                                                                        \
    X(math)                                                                                        \
    X(matmul)                                                                                      \
    X(normalization)                                                                               \
    X(optimizer)                                                                                   \
    X(patches)                                                                                     \
    X(polynomials)                                                                                 \
    X(pooling)                                                                                     \
    X(quantization)                                                                                \
    X(random)                                                                                      \
    X(recurrent)                                                                                   \
    X(reduction)                                                                                   \
    X(rejection)                                                                                   \
    X(reparametrization)                                                                           \
    X(resampling)                                                                                  \
    X(sampling)                                                                                    \
    X(scaling)                                                                                     \
    X(scans)                                                                                       \
    X(scatter)                                                                                     \
    X(segments)                                                                                    \
    X(sets)                                                                                        \
    X(shape)                                                                                       \
    X(softmax)                                                                                     \
    X(solving)                                                                                     \
    X(sorting)                                                                                     \
    X(subscript)                                                                                   \
    X(transformer)                                                                                 \
    X(trilinear)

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
