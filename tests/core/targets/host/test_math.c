// The vector math, through the map loops: its error against libm in a wider type, over every
// binade and at the places where each algorithm changes its mind.
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "check.h"
#include "ponte/kernel/half.h"
#include "targets/host/simd/loops.h"

enum { RUN = 1021, RUNS = 60 };

static long double logistic(long double x) { return 1 / (1 + expl(-x)); }

typedef struct function {
    pn_map_op op;
    const char *name;
    long double (*exact)(long double);
    double ulps;
} function;

typedef struct binary_function {
    pn_map_op op;
    const char *name;
    long double (*exact)(long double, long double);
    double ulps;
} binary_function;

static const function functions[] = {
    {PN_EXP, "exp", expl, 1.5},  {PN_EXPM1, "expm1", expm1l, 2},
    {PN_LOG, "log", logl, 1.5},  {PN_LOG1P, "log1p", log1pl, 2},
    {PN_TANH, "tanh", tanhl, 3}, {PN_LOGISTIC, "logistic", logistic, 3},
    {PN_SIN, "sin", sinl, 1.5},  {PN_COS, "cos", cosl, 1.5},
    {PN_ERF, "erf", erfl, 2},
};

// Infinite where a NaN, an infinity or the sign of a zero is wrong.
static double ulps_apart(double got, long double exact, pn_dtype dtype) {
    double rounded = dtype == PN_F32 ? (float)exact : (double)exact;
    if (isnan(got) || isnan(rounded)) return isnan(got) && isnan(rounded) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded)) return INFINITY;
    if (isinf(got) || isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
    int lowest = (dtype == PN_F32 ? FLT_MIN_EXP : DBL_MIN_EXP) - 1;
    int digits = dtype == PN_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    return (double)ldexpl(fabsl(got - exact), digits - 1 - (int)pn_greatest(ilogbl(exact), lowest));
}

static void apply(pn_map_op op, pn_dtype dtype, double *x, double *y, int count) {
    pn_map_loop *loop = PN_ISA_SELECT(pn_map_loops)->map[op][dtype];
    if (dtype == PN_F64) {
        loop(y, &(pn_span){x}, count, NULL);
        return;
    }
    float singles[RUN] = {0};
    for (int i = 0; i < count; i++)
        x[i] = singles[i] = (float)x[i];
    loop(singles, &(pn_span){singles}, count, NULL);
    for (int i = 0; i < count; i++)
        y[i] = singles[i];
}

static void check_error(const function *f, pn_dtype dtype, double *x, int count) {
    double y[RUN];
    apply(f->op, dtype, x, y, count);
    for (int i = 0; i < count; i++) {
        double error = ulps_apart(y[i], f->exact(x[i]), dtype);
        CHECKF(error <= f->ulps, "%s(%a) in %d bits is %a: %.2f ulp", f->name, x[i],
               dtype == PN_F32 ? 32 : 64, y[i], error);
    }
}

static double sample(int kind, pn_dtype dtype) {
    double u = test_uniform() + test_uniform() * 0x1p-31;
    uint64_t bits = test_random();
    bits = bits << 32 | test_random();
    double any;
    memcpy(&any, &bits, sizeof any);
    switch (kind % 6) {
    case 0: return dtype == PN_F32 ? pn_float_from_bits((uint32_t)bits) : any;
    case 1: return ldexp(u, (int)(bits % 90) - 45);
    case 2: return 2 * u;
    case 3: return 8 * u;
    case 4: return (dtype == PN_F32 ? 110 : 760) * u;
    default: return rint(ldexp(u, (int)(bits % 42))) * M_PI_2; // where sin and cos cancel most
    }
}

static void test_error(void) {
    static const double edges[] = {
        0,           INFINITY, NAN,     1,          0.5,       2,      FLT_TRUE_MIN, DBL_TRUE_MIN,
        FLT_MIN,     DBL_MIN,  FLT_MAX, DBL_MAX,    1e-40,     1e-310, 88.72283,     88.72284,
        87.3,        103.9,    104,     709.782712, 709.78272, 745.13, 745.14,       M_SQRT1_2,
        M_SQRT2,     M_PI,     0x1p20,  0x1p40,     4,         6,      20,           1 - 0x1p-24,
        1 - 0x1p-53, 0x1p24,   0x1p53,
    };
    for (const function *f = functions; f < functions + PN_LENGTH(functions); f++) {
        for (pn_dtype dtype = PN_F32; dtype <= PN_F64; dtype++) {
            double x[RUN];
            for (int i = 0; i < 2 * PN_LENGTH(edges); i++)
                x[i] = i % 2 ? -edges[i / 2] : edges[i / 2];
            check_error(f, dtype, x, 2 * PN_LENGTH(edges));
            for (int run = 0; run < RUNS; run++) {
                for (int i = 0; i < RUN; i++)
                    x[i] = sample(run, dtype);
                check_error(f, dtype, x, RUN);
            }
        }
    }
}

// Programs compare these with ==.
static void test_exact_values(void) {
    static const struct {
        pn_map_op op;
        double x, y;
    } cases[] = {
        {PN_EXP, 0, 1},           {PN_EXP, -INFINITY, 0}, {PN_EXP, -1e4, 0},
        {PN_COS, 0, 1},           {PN_EXPM1, -1e4, -1},   {PN_TANH, 30, 1},
        {PN_TANH, -INFINITY, -1}, {PN_ERF, 7, 1},         {PN_ERF, -INFINITY, -1},
        {PN_LOGISTIC, 0, 0.5},    {PN_LOGISTIC, 50, 1},   {PN_LOGISTIC, -1e4, 0},
    };
    for (int i = 0; i < PN_LENGTH(cases); i++) {
        for (pn_dtype dtype = PN_F32; dtype <= PN_F64; dtype++) {
            double x = cases[i].x, y;
            apply(cases[i].op, dtype, &x, &y, 1);
            CHECKF(y == cases[i].y, "case %d gave %a", i, y);
        }
    }
}

static void check_pairs(const binary_function *f, pn_dtype dtype, double *x, double *y) {
    pn_map_loop *loop = PN_ISA_SELECT(pn_map_loops)->map[f->op][dtype];
    double got[RUN] = {0};
    float singles[2][RUN] = {0};
    for (int i = 0; i < RUN && dtype == PN_F32; i++) {
        x[i] = singles[0][i] = (float)x[i];
        y[i] = singles[1][i] = (float)y[i];
    }
    if (dtype == PN_F64)
        loop(got, (pn_span[]){{x}, {y}}, RUN, NULL);
    else
        loop(singles[0], (pn_span[]){{singles[0]}, {singles[1]}}, RUN, NULL);
    for (int i = 0; i < RUN; i++) {
        if (dtype == PN_F32) got[i] = singles[0][i];
        double error = ulps_apart(got[i], f->exact(x[i], y[i]), dtype);
        CHECKF(error <= f->ulps, "%s(%a, %a) in %s is %a: %.2f ulp", f->name, x[i], y[i],
               pn_dtype_name(dtype), got[i], error);
    }
}

static void test_error_of_pairs(void) {
    static const binary_function binary[] = {
        {PN_REM, "fmod", fmodl, 0}, {PN_POW, "pow", powl, 1}, {PN_ATAN2, "atan2", atan2l, 3}};
    static const double edges[] = {0,     INFINITY,     NAN,          1,       0.5,     2,   3,
                                   10,    FLT_TRUE_MIN, DBL_TRUE_MIN, FLT_MAX, DBL_MAX, 0.1, 0x1p24,
                                   0x1p53};
    enum { EDGES = 2 * PN_LENGTH(edges) };
    for (const binary_function *f = binary; f < binary + PN_LENGTH(binary); f++)
        for (pn_dtype dtype = PN_F32; dtype <= PN_F64; dtype++) {
            double x[RUN] = {0}, y[RUN] = {0};
            for (int i = 0; i < RUN; i++) {
                x[i] = edges[i % EDGES / 2] * (i % 2 ? -1 : 1);
                y[i] = edges[i / EDGES % EDGES / 2] * (i / EDGES % 2 ? -1 : 1);
            }
            check_pairs(f, dtype, x, y);
            for (int run = 0; run < RUNS; run++) {
                for (int i = 0; i < RUN; i++) {
                    x[i] = run < 2 ? 2 : sample(run, dtype);
                    y[i] = run < 2 ? (i - RUN / 2.0 + 0.5) * (run + 2) : sample(run / 6, dtype);
                    if (run % 7 == 5 && (run % 2 || i % 2))
                        x[i] = 2;                          // alone, and among other bases
                    if (run % 7 == 6 && f->op == PN_POW) { // a result anywhere in range
                        x[i] = run % 2 ? 1 + test_uniform() / 2 : fabs(x[i]);
                        y[i] = test_uniform() * (dtype == PN_F64 ? 745 : 100) / log(x[i]);
                    }
                    if (run % 7 == 3) y[i] = rint(y[i]);
                    if (run % 7 == 4 && f->op == PN_REM) x[i] = y[i] * i;
                }
                check_pairs(f, dtype, x, y);
            }
        }
}

int main(void) {
    on_each_isa(test_error_of_pairs);
    on_each_isa(test_error);
    on_each_isa(test_exact_values);
    return finish_tests();
}
