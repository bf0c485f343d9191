// Stockham's passes, which decimate in frequency and leave the result in order.
#include "targets/host/simd/butterfly.h"

#include "targets/host/simd/reals.h"

typedef struct point {
    pn_reals re, im;
} point;

PN_INLINE pn_reals negated(pn_reals x, pn_dtype dtype) {
    return dtype == PN_F64 ? (pn_reals)(-(pn_vf64)x) : -x;
}

PN_INLINE pn_reals times(pn_reals x, pn_reals y, pn_dtype dtype) {
    return dtype == PN_F64 ? (pn_reals)((pn_vf64)x * (pn_vf64)y) : x * y;
}

PN_INLINE point plus(point a, point b, pn_dtype dtype) {
    return (point){pn_add_reals(a.re, b.re, dtype), pn_add_reals(a.im, b.im, dtype)};
}

PN_INLINE point minus(point a, point b, pn_dtype dtype) {
    return plus(a, (point){negated(b.re, dtype), negated(b.im, dtype)}, dtype);
}

// Times i.
PN_INLINE point turned(point a, pn_dtype dtype) { return (point){negated(a.im, dtype), a.re}; }

PN_INLINE point scaled(point a, pn_reals by, pn_dtype dtype) {
    return (point){times(a.re, by, dtype), times(a.im, by, dtype)};
}

PN_INLINE point add_scaled(point sum, point a, pn_reals by, pn_dtype dtype) {
    return (point){pn_fma_reals(a.re, by, sum.re, dtype), pn_fma_reals(a.im, by, sum.im, dtype)};
}

PN_INLINE point root_at(const pn_fourier_pass *pass, int64_t power, pn_dtype dtype) {
    const char *root = (const char *)pass->roots + 2 * power * pn_stored_size(dtype);
    return (point){pn_broadcast_real(root, dtype),
                   pn_broadcast_real(root + pn_stored_size(dtype), dtype)};
}

// Points j and radix - j meet roots that are conjugates, so their sum and difference serve both.
PN_INLINE void odd_butterfly(point *x, const point *own_roots, int radix, pn_dtype dtype) {
    point sums[PN_LARGEST_RADIX / 2 + 1], differences[PN_LARGEST_RADIX / 2 + 1], first = x[0];
#pragma GCC unroll 2
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = plus(x[j], x[radix - j], dtype);
        differences[j] = turned(minus(x[j], x[radix - j], dtype), dtype);
        x[0] = plus(x[0], sums[j], dtype);
    }
#pragma GCC unroll 2
    for (int k = 1; k <= radix / 2; k++) {
        point even = first, odd = {0};
#pragma GCC unroll 2
        for (int j = 1, power = k; j <= radix / 2;
             j++, power += k - (power + k >= radix ? radix : 0)) {
            even = add_scaled(even, sums[j], own_roots[power].re, dtype);
            odd = add_scaled(odd, differences[j], own_roots[power].im, dtype);
        }
        x[k] = plus(even, odd, dtype);
        x[radix - k] = minus(even, odd, dtype);
    }
}

PN_INLINE void butterfly(point *x, const point *own_roots, int radix, pn_dtype dtype) {
    if (radix % 2) {
        odd_butterfly(x, own_roots, radix, dtype);
        return;
    }
    point sum = plus(x[0], x[radix / 2], dtype), difference = minus(x[0], x[radix / 2], dtype);
    if (radix == 2) {
        x[0] = sum;
        x[1] = difference;
        return;
    }
    point odd_sum = plus(x[1], x[3], dtype);
    point odd_difference = scaled(turned(minus(x[1], x[3], dtype), dtype), own_roots[1].im, dtype);
    x[0] = plus(sum, odd_sum, dtype);
    x[1] = plus(difference, odd_difference, dtype);
    x[2] = minus(sum, odd_sum, dtype);
    x[3] = minus(difference, odd_difference, dtype);
}

PN_INLINE void pass_of_radix(const pn_fourier_pass *pass, int radix, pn_dtype dtype) {
    const int64_t done = pass->done, gap = pass->length / radix;
    const point *from = pass->from;
    point *to = pass->to, own_roots[PN_LARGEST_RADIX], twiddles[PN_LARGEST_RADIX],
          x[PN_LARGEST_RADIX];
#pragma GCC unroll 5
    for (int k = 0; k < radix; k++)
        own_roots[k] = root_at(pass, k * gap, dtype);
    for (int64_t first = 0; first < gap; first += done) {
#pragma GCC unroll 5
        for (int k = 0; k < radix; k++)
            twiddles[k] = root_at(pass, first * k, dtype);
        for (int64_t i = 0; i < done; i++) {
#pragma GCC unroll 5
            for (int k = 0; k < radix; k++)
                x[k] = from[first + i + k * gap];
            butterfly(x, own_roots, radix, dtype);
#pragma GCC unroll 5
            for (int k = 0; k < radix; k++) {
                if (k > 0 && first > 0)
                    x[k] = add_scaled(scaled(x[k], twiddles[k].re, dtype), turned(x[k], dtype),
                                      twiddles[k].im, dtype);
                to[first * radix + i + k * done] = x[k];
            }
        }
    }
}

PN_INLINE void pass_as(const pn_fourier_pass *pass, pn_dtype dtype) {
    switch (pass->radix) {
    case 2: pass_of_radix(pass, 2, dtype); break;
    case 3: pass_of_radix(pass, 3, dtype); break;
    case 4: pass_of_radix(pass, 4, dtype); break;
    case 5: pass_of_radix(pass, 5, dtype); break;
    default: pass_of_radix(pass, pass->radix | 1, dtype); break;
    }
}

static void pass_f32(const pn_fourier_pass *pass) { pass_as(pass, PN_F32); }
static void pass_f64(const pn_fourier_pass *pass) { pass_as(pass, PN_F64); }

const pn_butterfly_loops PN_ISA_TABLE(pn_butterfly_loops) = {
    PN_VECTOR_BYTES, {[PN_F32] = pass_f32, [PN_F64] = pass_f64}};
