// The two products of attention for a few queries. They read keys and values once, in f32, bf16 or
// f16, and differ from matmul.h's streaming loops in expecting rows only a few vectors long. The
// table is static, and the loops only borrow memory.
#ifndef PN_HOST_SIMD_DECODE_H
#define PN_HOST_SIMD_DECODE_H

#include "targets/host/simd/matmul.h"

enum { PN_KEYS_AT_ONCE = 4 };

// `a` and c are f32 with a column stride of 1, and neither loop accumulates. Any size may be zero.
typedef struct pn_decode_loops {
    int64_t lanes;
    // b has a row stride of 1, and a depth that is a multiple of `lanes`. c's rows are written up
    // to a multiple of PN_KEYS_AT_ONCE.
    void (*score_keys)(const pn_matmul *product);
    // b has a column stride of 1, and a multiple of `lanes` columns.
    void (*sum_values)(const pn_matmul *product);
} pn_decode_loops;

PN_ISA_DECLARE(pn_decode_loops, pn_decode_loops);

#endif
