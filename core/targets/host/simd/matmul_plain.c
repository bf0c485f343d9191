// Products in plain loops, for what packing would not repay or cannot take: tiny matrices by the
// thousand, and wide integers. Each element is summed in order of depth.
#include <string.h>

#include "targets/host/simd/matmul.h"

enum { LONG_ROW = 8 };

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_PRODUCT(T, type)                                                                    \
    static inline void add_rows_##T(type *restrict c, const type *a, const type *b,                \
                                    const pn_matmul *p) {                                          \
        memset(c, 0, (size_t)p->columns * sizeof *c);                                              \
        for (int64_t k = 0; k < p->depth; k++, b += p->b.row_stride)                               \
            for (int64_t j = 0; j < p->columns; j++)                                               \
                c[j] += a[k * p->a.column_stride] * b[j];                                          \
    }                                                                                              \
    static inline type dot_##T(const type *a, int64_t a_step, const type *b, int64_t b_step,       \
                               int64_t depth) {                                                    \
        type sum = 0;                                                                              \
        for (int64_t k = 0; k < depth; k++)                                                        \
            sum += a[k * a_step] * b[k * b_step];                                                  \
        return sum;                                                                                \
    }                                                                                              \
    static inline void multiply_one_##T(type *c, const type *a, const type *b,                     \
                                        const pn_matmul *p) {                                      \
        int64_t a_step = p->a.column_stride, b_step = p->b.row_stride;                             \
        bool adds_rows = p->b.column_stride == 1 && p->columns >= LONG_ROW;                        \
        bool is_dense =                                                                            \
            (type)0.5 == 0 && a_step == 1 && b_step == 1; /* only integers may be regrouped */     \
        for (int64_t i = 0; i < p->rows; i++, a += p->a.row_stride, c += p->c.row_stride) {        \
            if (adds_rows) add_rows_##T(c, a, b, p);                                               \
            for (int64_t j = 0; j < p->columns && !adds_rows; j++) {                               \
                const type *column = b + j * p->b.column_stride;                                   \
                c[j] = is_dense ? dot_##T(a, 1, column, 1, p->depth)                               \
                                : dot_##T(a, a_step, column, b_step, p->depth);                    \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void multiply_##T(const pn_matmul *product, pn_batch batch) {                           \
        const pn_matmul p = *product; /* a copy, which no store can be thought to change */        \
        for (int64_t i = 0; i < batch.count; i++)                                                  \
            multiply_one_##T((type *)p.c.data + i * batch.c_stride,                                \
                             (const type *)p.a.data + i * batch.a_stride,                          \
                             (const type *)p.b.data + i * batch.b_stride, &p);                     \
    }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_PRODUCT(F32, float)
DEFINE_PRODUCT(F64, double)
DEFINE_PRODUCT(I32, uint32_t) // unsigned, so that they wrap
DEFINE_PRODUCT(I64, uint64_t)

const pn_plain_loops PN_ISA_TABLE(pn_plain_loops) = {{[PN_F32] = multiply_F32,
                                                      [PN_F64] = multiply_F64,
                                                      [PN_I32] = multiply_I32,
                                                      [PN_I64] = multiply_I64}};
