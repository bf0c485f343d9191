// One pass of a fast Fourier transform, on as many signals as a vector has lanes. The table is
// static, and the loops only borrow memory.
#ifndef PN_HOST_SIMD_BUTTERFLY_H
#define PN_HOST_SIMD_BUTTERFLY_H

#include "ir/primitive.h"
#include "targets/host/isa.h"

// A signal is `length` points, each a vector of real parts and then one of imaginary parts. The
// roots are pairs of numbers: the powers of the transform's root of unity, from 0 to length - 1.
typedef struct pn_fourier_pass {
    void *to;
    const void *from, *roots;
    int64_t length;
    int64_t done; // the product of the earlier passes' radices
    int radix;    // 2, 4, or an odd number up to PN_LARGEST_RADIX
} pn_fourier_pass;

typedef struct pn_butterfly_loops {
    int64_t vector_bytes;
    void (*pass[PN_DTYPE_COUNT])(const pn_fourier_pass *pass); // for f32 and f64
} pn_butterfly_loops;

PN_ISA_DECLARE(pn_butterfly_loops, pn_butterfly_loops);

#endif
