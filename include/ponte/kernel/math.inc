// The elementary functions, included by math.h once for each precision. Each reduces its argument
// to a short interval, evaluates a polynomial there, and undoes the reduction. No lane's result
// depends on another lane.

#define FRACTION_BITS (LIMIT(MANT_DIG) - 1)
#define BIAS (LIMIT(MAX_EXP) - 1)
// Adding this to a small number rounds it to an integer, which then sits in the sum's low bits.
#define ROUNDER ((REAL)1.5 / LIMIT(EPSILON))
#define SPLAT(x) TYPED(splat)((REAL)(x))
#define FMA TYPED(fma)
#define POLYNOMIAL(name, x)                                                                        \
    TYPED(polynomial)(TYPED(name##_terms), sizeof TYPED(name##_terms) / sizeof(REAL), x)

PN_INLINE VECTOR TYPED(polynomial)(const REAL *terms, int count, VECTOR x) {
    VECTOR sum = SPLAT(terms[count - 1]);
#pragma GCC unroll 32
    for (int i = count - 2; i >= 0; i--)
        sum = FMA(sum, x, SPLAT(terms[i]));
    return sum;
}

PN_INLINE BITS TYPED(sign)(VECTOR x) { return (BITS)x & (BITS)SPLAT(-0.0); }
PN_INLINE VECTOR TYPED(abs)(VECTOR x) { return (VECTOR)((BITS)x & ~(BITS)SPLAT(-0.0)); }
// Makes `y` negative wherever `x` is.
PN_INLINE VECTOR TYPED(with_sign)(VECTOR y, VECTOR x) { return (VECTOR)((BITS)y | TYPED(sign)(x)); }

// Finds n and p such that e^x = 2^n (1 + p). Returns p, and n + bias in the low bits of `exponent`.
PN_INLINE VECTOR TYPED(split_exp)(VECTOR x, int bias, BITS *exponent) {
    VECTOR rounded = FMA(x, SPLAT(M_LOG2E), SPLAT(ROUNDER + (REAL)bias));
    VECTOR n = rounded - (ROUNDER + (REAL)bias);
    VECTOR r = FMA(n, SPLAT(-TYPED(ln2_parts)[0]), x);
    r = FMA(n, SPLAT(-TYPED(ln2_parts)[1]), r);
    *exponent = (BITS)rounded;
    return FMA(POLYNOMIAL(exp, r), r * r, r);
}

// For any x, e^x = first * second * (1 + p). Two factors, because near overflow and among the
// subnormals 2^n is not a normal number.
PN_INLINE VECTOR TYPED(factor_exp)(VECTOR x, VECTOR *first, VECTOR *second) {
    x = TYPED(at_least)(x, SPLAT(-(BIAS + FRACTION_BITS + 2) * M_LN2));
    x = TYPED(at_most)(x, SPLAT((BIAS + 2) * M_LN2));
    BITS exponent;
    VECTOR p = TYPED(split_exp)(x, 2 * BIAS, &exponent);
    *first = (VECTOR)(exponent >> 1 << FRACTION_BITS);
    *second = (VECTOR)((exponent << FRACTION_BITS) - (BITS)*first);
    return p;
}

PN_INLINE VECTOR TYPED(exp)(VECTOR x) {
    VECTOR first, second, p = TYPED(factor_exp)(x, &first, &second);
    return FMA(first, p, first) * second;
}

PN_INLINE VECTOR TYPED(expm1)(VECTOR x) {
    VECTOR first, second, p = TYPED(factor_exp)(x, &first, &second);
    VECTOR over_second = (VECTOR)(2 * (BITS)SPLAT(1) - (BITS)second);
    return TYPED(with_sign)(FMA(first, p, first - over_second) * second, x);
}

PN_INLINE VECTOR TYPED(logistic)(VECTOR x) {
    VECTOR e = TYPED(exp)(-TYPED(abs)(x));
    return pn_select(x < 0, e, SPLAT(1)) / (1 + e);
}

// With e = e^2x - 1, tanh x = e / (e + 2). It has rounded to 1 well before the clamp.
PN_INLINE VECTOR TYPED(tanh)(VECTOR x) {
    BITS exponent;
    VECTOR magnitude = TYPED(at_most)(TYPED(abs)(x), SPLAT(20));
    VECTOR p = TYPED(split_exp)(magnitude + magnitude, BIAS, &exponent);
    VECTOR scale = (VECTOR)(exponent << FRACTION_BITS);
    VECTOR e = FMA(scale, p, scale - 1);
    return TYPED(with_sign)(e / (e + 2), x);
}

// log(x / 2^shift) + small, for a positive normal x. Write x = 2^n (1 + f), with 1 + f within a
// factor of sqrt(2) of 1, and s = f / (2 + f). Then log(1 + f) = 2 atanh(s), and 2s = f - sf.
PN_INLINE VECTOR TYPED(log_of_normal)(VECTOR x, VECTOR shift, VECTOR small) {
    BITS exponent = ((BITS)x + ((BITS)SPLAT(1) - (BITS)SPLAT(M_SQRT1_2))) >> FRACTION_BITS;
    VECTOR f = (VECTOR)((BITS)x + (BITS)SPLAT(1) - (exponent << FRACTION_BITS)) - 1;
    VECTOR n = (VECTOR)(exponent | (BITS)SPLAT(ROUNDER)) - (ROUNDER + BIAS + shift);
    VECTOR s = f / (2 + f), square = s * s;
    small = FMA(n, SPLAT(TYPED(ln2_parts)[1]), small);
    small = FMA(s, FMA(POLYNOMIAL(log, square), square, -f), small);
    return FMA(n, SPLAT(TYPED(ln2_parts)[0]), f + small);
}

// `y`, unless x is zero, negative, infinite or NaN.
PN_INLINE VECTOR TYPED(log_at_edges)(VECTOR x, VECTOR y) {
    y = pn_select(x < (REAL)INFINITY, y, x);
    return pn_select(x <= 0, pn_select(x == 0, SPLAT(-INFINITY), SPLAT(NAN)), y);
}

PN_INLINE VECTOR TYPED(log)(VECTOR x) {
    if (!pn_any(~((x >= LIMIT(MIN)) & (x <= LIMIT(MAX)))))
        return TYPED(log_of_normal)(x, SPLAT(0), SPLAT(0));
    VECTOR normal = pn_select(x < LIMIT(MIN), x / LIMIT(EPSILON), x);
    VECTOR shift = pn_select(x < LIMIT(MIN), SPLAT(FRACTION_BITS), SPLAT(0));
    return TYPED(log_at_edges)(x, TYPED(log_of_normal)(normal, shift, SPLAT(0)));
}

// What rounding 1 + x loses comes back through the logarithm's derivative.
PN_INLINE VECTOR TYPED(log1p)(VECTOR x) {
    VECTOR sum = 1 + x, lost = x - (sum - 1);
    VECTOR y = TYPED(log_of_normal)(sum, SPLAT(0), lost / sum);
    return TYPED(log_at_edges)(sum, TYPED(with_sign)(y, x));
}

// A fourth root of erfc is smooth enough for one polynomial, which saves an exponential.
PN_INLINE VECTOR TYPED(erf)(VECTOR x) {
    VECTOR magnitude = TYPED(at_most)(TYPED(abs)(x), SPLAT(ERF_IS_ONE));
    VECTOR near = FMA(POLYNOMIAL(erf, magnitude * magnitude), magnitude, magnitude);
    VECTOR root = POLYNOMIAL(erfc, magnitude - 1), square = root * root;
    return TYPED(with_sign)(pn_select(magnitude < 1, near, FMA(-square, square, SPLAT(1))), x);
}

// The reduction below needs a fused multiply-add, and has too few digits of pi for a huge angle.
PN_INLINE BITS TYPED(is_beyond_reduction)(VECTOR x) {
    return (BITS)(TYPED(abs)(x) > (PN_HAS_FMA ? LARGEST_REDUCED_ANGLE : -1));
}

__attribute__((noinline, unused)) static VECTOR TYPED(ask_libm)(REAL (*function)(REAL), VECTOR x,
                                                                VECTOR y) {
    BITS is_beyond = TYPED(is_beyond_reduction)(x);
    for (size_t i = 0; i < sizeof x / sizeof x[0]; i++)
        if (is_beyond[i]) y[i] = function(x[i]);
    return y;
}

// sin(x + quarters * pi / 2), for x >= 0. Write x = n pi / 2 + r + small.
PN_INLINE VECTOR TYPED(turned_sin)(VECTOR x, int quarters) {
    const REAL *half_pi = TYPED(half_pi_parts);
    VECTOR rounded = FMA(x, SPLAT(M_2_PI), SPLAT(ROUNDER)), n = rounded - ROUNDER;
    VECTOR exact = FMA(n, SPLAT(-half_pi[0]), x), middle = n * half_pi[1];
    VECTOR r = exact - middle, square = r * r;
    VECTOR small = (exact - r) - middle + FMA(n, SPLAT(-half_pi[1]), middle);
    small = FMA(n, SPLAT(-half_pi[2]), small);

    VECTOR sine = r + FMA(POLYNOMIAL(sin, square), r * square, small);
    VECTOR cosine = 1 + FMA(POLYNOMIAL(cos, square), square, -r * small);
    BITS quadrant = (BITS)rounded + (unsigned)quarters;
    VECTOR y = pn_select((quadrant & 1) == 0, sine, cosine);
    return (VECTOR)((BITS)y ^ quadrant >> 1 << (8 * sizeof(REAL) - 1));
}

PN_INLINE VECTOR TYPED(sin)(VECTOR x) {
    VECTOR y = (VECTOR)((BITS)TYPED(turned_sin)(TYPED(abs)(x), 0) ^ TYPED(sign)(x));
    return pn_any(TYPED(is_beyond_reduction)(x)) ? TYPED(ask_libm)(LIBM(sin), x, y) : y;
}

PN_INLINE VECTOR TYPED(cos)(VECTOR x) {
    VECTOR y = TYPED(turned_sin)(TYPED(abs)(x), 1);
    return pn_any(TYPED(is_beyond_reduction)(x)) ? TYPED(ask_libm)(LIBM(cos), x, y) : y;
}

#undef FRACTION_BITS
#undef BIAS
#undef ROUNDER
#undef SPLAT
#undef FMA
#undef POLYNOMIAL

#undef REAL
#undef VECTOR
#undef BITS
#undef TYPED
#undef LIMIT
#undef LIBM
#undef ERF_IS_ONE
#undef LARGEST_REDUCED_ANGLE
