// Discrete Fourier transforms, as matrix products, which every chip does well. A long transform is
// factored into short ones (Cooley and Tukey), and one that has no small factor becomes a
// convolution of a length that has (Bluestein), so that the cost stays near n log n.
#include "ir/compounds/fourier.h"

#include "ir/compounds/compound.h"
#include "ir/formulas.h"

// The longest transforms that are one product, of any length and of one with no factor that short.
enum { LONGEST_FACTOR = 32, LONGEST_UNFACTORED = 128 };

typedef struct plan {
    pn_builder *b;
    pn_dtype part;
    bool is_forward;
    bool has_kernel; // for short transforms
} plan;

// exp(2 pi i k / n), conjugated for a forward transform. Whole quarter turns are taken out in
// integers, so that the angle is small, and the roots on the axes are exact.
static pn_complex roots(const plan *p, pn_value *k, int64_t n) {
    pn_builder *b = p->b;
    pn_value *size = pn_position(b, n), *fourfold = pn_times(b, pn_rem(b, k, size), 4);
    pn_value *quarters = pn_div(b, pn_add(b, fourfold, pn_position(b, n / 2)), size);
    pn_value *rest = pn_convert(b, pn_sub(b, fourfold, pn_mul(b, quarters, size)), p->part);
    pn_value *angle = pn_times(b, rest, M_PI_2 / (double)n);
    pn_complex z = {pn_cos(b, angle), pn_sin(b, angle)};
    pn_value *is_odd = pn_convert(b, pn_and(b, quarters, pn_position(b, 1)), PN_BOOL);
    pn_value *is_opposite = pn_convert(b, pn_and(b, quarters, pn_position(b, 2)), PN_BOOL);
    z = pn_complex_select(b, is_odd, (pn_complex){pn_neg(b, z.im), z.re}, z);
    z = pn_complex_select(b, is_opposite, (pn_complex){pn_neg(b, z.re), pn_neg(b, z.im)}, z);
    return p->is_forward ? pn_complex_conj(b, z) : z;
}

// Element [j, k] is the nth root of unity to the power j * k.
static pn_complex table_of_roots(const plan *p, int64_t rows, int64_t columns, int64_t n) {
    return roots(p, pn_mul(p->b, pn_coordinates(p->b, rows, 1), pn_iota(p->b, columns)), n);
}

// The user's choice of a lower precision is about matrices, and not about this.
static pn_value *dot(pn_builder *b, pn_value *x, pn_value *y) {
    return pn_dot_at(b, PN_HIGHEST, x, y);
}

static pn_complex matrix_product(pn_builder *b, pn_complex x, pn_complex y) {
    return (pn_complex){pn_sub(b, dot(b, x.re, y.re), dot(b, x.im, y.im)),
                        pn_add(b, dot(b, x.re, y.im), dot(b, x.im, y.re))};
}

static pn_complex transposed(pn_builder *b, pn_complex z, int axis, int other) {
    return (pn_complex){pn_transpose(b, z.re, axis, other), pn_transpose(b, z.im, axis, other)};
}

static pn_complex transform_rows(const plan *p, pn_complex z);

// PN_FOURIER for rows, and PN_FOURIER_COLUMNS for a value of rank 3.
static pn_complex record_fourier(pn_builder *b, pn_fourier_direction direction, pn_complex z,
                                 int64_t kept) {
    int64_t sizes[PN_MAX_RANK];
    pn_sizes_with(z.re, 1, kept, sizes);
    pn_value part = {.primitive = z.re->rank == 3 ? PN_FOURIER_COLUMNS : PN_FOURIER,
                     .variant = (int)direction,
                     .dtype = z.re->dtype,
                     .rank = z.re->rank,
                     .sizes = sizes,
                     .operands = (pn_value *[]){z.re, z.im},
                     .operand_count = 2};
    pn_value *parts[2];
    pn_record_compound(b, 2, (pn_value[]){part, part}, parts);
    return (pn_complex){parts[0], parts[1]};
}

static bool are_short_columns(int64_t length, int64_t columns) {
    enum { FEWEST_COLUMNS = 8 }; // that half fill a vector
    return columns >= FEWEST_COLUMNS && pn_is_short_fourier(columns, length);
}

static pn_complex transform_columns(const plan *p, pn_complex z) {
    if (p->b->status == PN_OK && are_short_columns(z.re->sizes[1], z.re->sizes[2]))
        return record_fourier(p->b, p->is_forward ? PN_FORWARD : PN_INVERSE, z, z.re->sizes[1]);
    z = transposed(p->b, z, 1, 2);
    const int64_t *sizes = z.re->sizes;
    z = transform_rows(p, pn_complex_reshape(p->b, z, PN_SIZES(sizes[0] * sizes[1], sizes[2])));
    return transposed(p->b, pn_complex_reshape(p->b, z, 3, sizes), 1, 2);
}

static pn_complex by_factors(const plan *p, pn_complex z, int64_t factor) {
    pn_builder *b = p->b;
    int64_t rows = z.re->sizes[0], n = z.re->sizes[1], rest = n / factor;
    z = pn_complex_reshape(b, z, PN_SIZES(rows, factor, rest));
    z = p->has_kernel ? transform_columns(p, z)
                      : matrix_product(b, table_of_roots(p, factor, factor, factor), z);
    z = pn_complex_mul(b, z, table_of_roots(p, factor, rest, n));
    z = transform_rows(p, pn_complex_reshape(b, z, PN_SIZES(rows * factor, rest)));
    z = transposed(b, pn_complex_reshape(b, z, PN_SIZES(rows, factor, rest)), 1, 2);
    return pn_complex_reshape(b, z, PN_SIZES(rows, n));
}

// Since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution between two chirps.
static pn_complex by_convolution(const plan *p, pn_complex z) {
    pn_builder *b = p->b;
    int64_t rows = z.re->sizes[0], n = z.re->sizes[1], length = 1;
    while (length < 2 * n - 1)
        length *= 2;
    pn_value *position = pn_reshape(b, pn_iota(b, length), PN_SIZES(1, length));
    pn_value *distance = pn_min(b, position, pn_sub(b, pn_position(b, length), position));
    pn_complex circle = roots(p, pn_square(b, distance), 2 * n);
    pn_complex chirp = pn_complex_slice(b, circle, 1, 0, n);
    pn_value *zeros = pn_zeros(b, p->part, PN_SIZES(rows, length - n));
    z = pn_complex_join(b, pn_complex_mul(b, z, chirp), (pn_complex){zeros, zeros}, 1);
    z = pn_complex_mul(b, transform_rows(p, z), transform_rows(p, pn_complex_conj(b, circle)));
    z = transform_rows(&(plan){b, p->part, !p->is_forward, p->has_kernel}, z);
    z = pn_complex_mul(b, pn_complex_slice(b, z, 1, 0, n), chirp);
    return pn_complex_scale(b, z, pn_literal(b, z.re, 1 / (double)length));
}

static bool has_small_factors(int64_t n) {
    for (int64_t factor = 2; factor <= PN_LARGEST_RADIX; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

bool pn_is_short_fourier(int64_t rows, int64_t length) {
    enum { LONGEST = 8192, FEWEST_ROWS = 4, LONGEST_ALONE = 2048 };
    return length <= (rows >= FEWEST_ROWS ? LONGEST : LONGEST_ALONE) && has_small_factors(length);
}

static pn_complex transform_rows(const plan *p, pn_complex z) {
    int64_t rows = z.re->sizes[0], n = z.re->sizes[1];
    if (p->b->status != PN_OK || n == 1) return z;
    if (p->has_kernel && pn_is_short_fourier(rows, n))
        return record_fourier(p->b, p->is_forward ? PN_FORWARD : PN_INVERSE, z, n);
    int64_t longest = p->has_kernel ? (int64_t)sqrt((double)n) : LONGEST_FACTOR;
    for (int64_t factor = longest; factor > 1 && n > LONGEST_FACTOR; factor--)
        if (n % factor == 0 && factor * factor <= n) return by_factors(p, z, factor);
    if (n > LONGEST_UNFACTORED) return by_convolution(p, z);
    return matrix_product(p->b, z, table_of_roots(p, n, n, n));
}

static void rewrite(pn_builder *b, const pn_value *compound, bool has_kernel, pn_value **results) {
    plan p = {b, compound->dtype, compound->variant == PN_FORWARD, has_kernel};
    pn_complex z = transform_rows(&p, (pn_complex){compound->operands[0], compound->operands[1]});
    results[0] = z.re;
    results[1] = z.im;
}

void pn_expand_fourier(pn_builder *b, const pn_value *compound, pn_value **results) {
    rewrite(b, compound, false, results);
}

void pn_shorten_fourier(pn_builder *b, const pn_value *compound, pn_value **results) {
    rewrite(b, compound, true, results);
}

pn_complex pn_fourier(pn_builder *b, pn_fourier_direction direction, pn_complex z, int axis,
                      int64_t kept) {
    if (b->status != PN_OK) return z;
    const pn_value *shape = z.re;
    int64_t outer = pn_product(shape->sizes, axis), n = shape->sizes[axis],
            inner = shape->count / outer / n;
    bool is_short = inner == 1 ? pn_is_short_fourier(outer, n) : are_short_columns(n, inner);
    if (is_short && pn_has_kernel(b, PN_FOURIER_COLUMNS, shape->dtype)) {
        int64_t sizes[PN_MAX_RANK];
        pn_sizes_with(shape, axis, kept, sizes);
        z = record_fourier(b, direction, pn_complex_reshape(b, z, PN_SIZES(outer, n, inner)), kept);
        return pn_complex_reshape(b, z, shape->rank, sizes);
    }
    z = transposed(b, z, axis, shape->rank - 1);
    if (b->status != PN_OK) return z;
    shape = z.re;
    // The roots of unity are numbered by products of two positions.
    if (n > INT32_MAX) pn_refuse(b, "the transform is too long");
    z = pn_complex_reshape(b, z, PN_SIZES(shape->count / n, n));
    z = pn_complex_reshape(b, record_fourier(b, direction, z, n), shape->rank, shape->sizes);
    return pn_complex_slice(b, transposed(b, z, axis, shape->rank - 1), axis, 0, kept);
}
