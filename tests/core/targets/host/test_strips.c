// The strip machine's loops, against scalar references. Runs end at an inaccessible page and follow
// guard bytes, so a loop that strays either faults or is seen.
#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "check.h"
#include "ponte/kernel/half.h"
#include "targets/host/simd/loops.h"

enum { ARENA_BYTES = 1 << 18, GUARD_BYTES = 64, GUARD = 0xa5 };

static const int lengths[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 131, 333};

// Room for `bytes` at the very end of one of four arenas.
static char *guarded(int arena, int64_t bytes) {
    static char *ends[4];
    if (!ends[arena]) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE);
        char *start = mmap(NULL, ARENA_BYTES + page, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (start == MAP_FAILED || mprotect(start + ARENA_BYTES, page, PROT_NONE) != 0) abort();
        ends[arena] = start + ARENA_BYTES;
    }
    memset(ends[arena] - bytes - GUARD_BYTES, GUARD, (size_t)bytes + GUARD_BYTES);
    return ends[arena] - bytes;
}

static bool is_guard_intact(const char *run) {
    for (int i = 1; i <= GUARD_BYTES; i++)
        if ((unsigned char)run[-i] != GUARD) return false;
    return true;
}

static uint64_t random_word(void) {
    uint64_t high = test_random();
    return high << 32 | test_random();
}

static void put(char *run, int64_t index, pn_dtype dtype, int64_t word) {
    memcpy(run + index * pn_dtype_size(dtype), &word, (size_t)pn_dtype_size(dtype));
}

static pn_number get(const void *run, int64_t index, pn_dtype dtype) {
    return pn_number_decode((const char *)run + index * pn_dtype_size(dtype), dtype);
}

// Equal bits, but any NaN for a NaN.
static bool holds(const char *run, int64_t index, pn_dtype dtype, int64_t word) {
    if (pn_is_float(dtype) && isnan(get(&word, 0, dtype).real))
        return isnan(get(run, index, dtype).real);
    return memcmp(run + index * pn_dtype_size(dtype), &word, (size_t)pn_dtype_size(dtype)) == 0;
}

// Tame elements are small. Wild ones include any bits, and every boundary that a loop has.
static int64_t random_element(pn_dtype dtype, bool is_wild) {
    static const double reals[] = {0,    -0.0,    INFINITY, -INFINITY, NAN,      0.5,      -2.5,
                                   1.5,  65519.9, 65520,    0x1p31,    -0x1p31,  0x1p63,   -0x1p63,
                                   1e19, 0x1p64,  1e-40,    0x1p-25,   0x1.01p0, 0x1.03p0, 3e9};
    static const int64_t integers[] = {0,
                                       -1,
                                       31,
                                       32,
                                       63,
                                       64,
                                       256,
                                       INT32_MIN,
                                       INT32_MAX,
                                       INT64_MIN,
                                       INT64_MAX,
                                       0x80000000,
                                       0x1000001000000001};
    if (dtype == PN_BOOL) return test_random() % 2 ? 0 : 1 << test_random() % 8;
    switch (is_wild ? test_random() % 3 : 0) {
    case 0: return pn_number_encode(pn_real((test_random() % 2 ? 3 : 70) * test_uniform()), dtype);
    case 1: return (int64_t)random_word();
    default:
        if (!pn_is_float(dtype)) return integers[test_random() % PN_LENGTH(integers)];
        return pn_number_encode(pn_real(reals[test_random() % PN_LENGTH(reals)]), dtype);
    }
}

static char *random_run(int arena, int64_t count, pn_dtype dtype, bool is_wild) {
    char *run = guarded(arena, count * pn_dtype_size(dtype));
    for (int64_t i = 0; i < count; i++)
        put(run, i, dtype, random_element(dtype, is_wild));
    return run;
}

static int64_t integer_reference(pn_map_op op, pn_dtype dtype, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b, width = 8 * (uint64_t)pn_dtype_size(dtype);
    switch (op) {
    case PN_NEG: return (int64_t)-x;
    case PN_ABS: return a < 0 ? (int64_t)-x : a;
    case PN_NOT: return dtype == PN_BOOL ? !a : ~a;
    case PN_ADD: return (int64_t)(x + y);
    case PN_SUB: return (int64_t)(x - y);
    case PN_MUL: return (int64_t)(x * y);
    case PN_DIV: return b == 0 ? 0 : b == -1 ? (int64_t)-x : a / b;
    case PN_REM: return b == 0 || b == -1 ? 0 : a % b;
    case PN_MAX: return pn_greatest(a, b);
    case PN_MIN: return pn_least(a, b);
    case PN_AND: return a & b;
    case PN_OR: return a | b;
    case PN_XOR: return a ^ b;
    case PN_SHIFT_LEFT: return y < width ? (int64_t)(x << y) : 0;
    case PN_SHIFT_RIGHT: return y < width ? a >> y : -(a < 0);
    case PN_EQ: return a == b;
    case PN_NE: return a != b;
    case PN_LT: return a < b;
    case PN_LE: return a <= b;
    default: abort();
    }
}

// A double has digits enough that rounding these again gives the right float. False for the
// functions that only approximate, which are test_math.c's.
static bool real_reference(pn_map_op op, pn_dtype dtype, double a, double b, double *y) {
    bool is_single = dtype == PN_F32;
    switch (op) {
    case PN_NEG: *y = -a; break;
    case PN_ABS: *y = fabs(a); break;
    case PN_FLOOR: *y = floor(a); break;
    case PN_CEIL: *y = ceil(a); break;
    case PN_TRUNC: *y = trunc(a); break;
    case PN_COPY_SIGN: *y = copysign(a, b); break;
    case PN_ROUND: *y = rint(a); break;
    case PN_FLUSH_SUBNORMAL:
        *y = fabs(a) < (dtype == PN_F32 ? FLT_MIN : DBL_MIN) ? a * 0 : a;
        break;
    case PN_SQRT: *y = sqrt(a); break;
    case PN_RSQRT: *y = 1 / (is_single ? sqrtf((float)a) : sqrt(a)); break;
    case PN_ADD: *y = a + b; break;
    case PN_SUB: *y = a - b; break;
    case PN_MUL: *y = a * b; break;
    case PN_DIV: *y = a / b; break;
    case PN_REM: *y = fmod(a, b); break;
    case PN_POW:
        *y = pow(a, b);                // not powf, which now and then rounds the wrong way
        return !isnan(a) && !isnan(b); // decoding quiets a NaN, and pow can tell
    case PN_MAX: *y = isnan(a) || a > b ? a : b; return a != 0 || b != 0; // either zero will do
    case PN_MIN: *y = isnan(a) || a < b ? a : b; return a != 0 || b != 0;
    case PN_EQ: *y = a == b; break;
    case PN_NE: *y = a != b; break;
    case PN_LT: *y = a < b; break;
    case PN_LE: *y = a <= b; break;
    default: return false;
    }
    return true;
}

static bool map_reference(pn_map_op op, pn_dtype dtype, const pn_span *in, int64_t *word) {
    pn_number a = get(in[0].data, 0, op == PN_SELECT ? PN_BOOL : dtype), y = {.dtype = PN_I64};
    if (op == PN_COPY || op == PN_SELECT) {
        memcpy(word, in[op == PN_COPY ? 0 : 2 - a.integer].data, (size_t)pn_dtype_size(dtype));
        if (dtype == PN_BOOL) *word = (*word & 0xff) != 0;
        return true;
    }
    pn_number b = in[1].data ? get(in[1].data, 0, dtype) : a;
    if (pn_is_float(dtype)) {
        y.dtype = PN_F64;
        if (!real_reference(op, dtype, a.real, b.real, &y.real)) return false;
    } else {
        y.integer = integer_reference(op, dtype, a.integer, b.integer);
    }
    *word = pn_number_encode(y, pn_is_comparison(op) ? PN_BOOL : dtype);
    return true;
}

static void check_map(pn_map_op op, pn_dtype dtype, int operands, int count, int uniforms) {
    pn_map_loop *loop = PN_ISA_SELECT(pn_map_loops)->map[op][dtype];
    pn_dtype result = pn_is_comparison(op) ? PN_BOOL : dtype;
    pn_dtype dtypes[3] = {op == PN_SELECT ? PN_BOOL : dtype, dtype, dtype};
    pn_span in[3] = {0};
    for (int k = 0; k < operands; k++) {
        in[k].uniform = uniforms >> k & 1;
        in[k].data = random_run(k, in[k].uniform ? 1 : count, dtypes[k], true);
    }
    char *out = guarded(3, count * pn_dtype_size(result));
    loop(out, in, count, NULL);
    CHECK(is_guard_intact(out));
    for (int i = 0; i < count; i++) {
        pn_span one[3] = {0};
        for (int k = 0; k < operands; k++)
            one[k].data = (const char *)in[k].data + !in[k].uniform * i * pn_dtype_size(dtypes[k]);
        int64_t alone = 0, expected = 0;
        loop(&alone, one, 1, NULL);
        if (!map_reference(op, dtype, one, &expected)) expected = alone;
        CHECKF(holds(out, i, result, alone) && holds(out, i, result, expected),
               "op %d on %s, element %d of %d", op, pn_dtype_name(dtype), i, count);
    }
    const pn_span *last = &in[operands - 1];
    if (last->uniform || result != dtype) return;
    loop((void *)last->data, in, count, NULL);
    CHECKF(memcmp(last->data, out, (size_t)(count * pn_dtype_size(dtype))) == 0,
           "op %d on %s in place", op, pn_dtype_name(dtype));
}

static void test_maps(void) {
#define DESCRIBE(NAME, name, operands, dtypes) {operands, dtypes},
    static const struct {
        int operands, dtypes;
    } ops[] = {PN_MAP_OPS(DESCRIBE)};
    for (pn_map_op op = 0; op < PN_MAP_OP_COUNT; op++) {
        for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
            bool exists = PN_ISA_SELECT(pn_map_loops)->map[op][dtype] != NULL;
            CHECKF(exists == (ops[op].dtypes >> dtype & 1), "op %d on dtype %d", op, dtype);
            for (int i = 0; exists && i < PN_LENGTH(lengths); i++)
                for (int uniforms = 0; uniforms < 1 << ops[op].operands; uniforms++)
                    check_map(op, dtype, ops[op].operands, lengths[i], uniforms);
        }
    }
}

// As a pn_number converts, but for the upper half of u64, which a pn_number cannot hold.
static int64_t convert_reference(pn_number x, pn_dtype from, pn_dtype to) {
    if (from == PN_U64 && pn_is_float(to))
        x = pn_real(to == PN_F64 ? (double)(uint64_t)x.integer : (float)(uint64_t)x.integer);
    if (to == PN_U64 && pn_is_float(from) && x.real >= 0x1p63 && x.real < 0x1p64)
        return (int64_t)(uint64_t)x.real;
    return pn_number_encode(x, to);
}

static void check_conversion(pn_dtype to, pn_dtype from, pn_span in, int count) {
    char *out = guarded(1, count * pn_dtype_size(to));
    PN_ISA_SELECT(pn_convert_loops)->convert[to][from](out, &in, count, NULL);
    CHECK(is_guard_intact(out));
    for (int i = 0; i < count; i++) {
        pn_number x = get(in.data, in.uniform ? 0 : i, from);
        CHECKF(holds(out, i, to, convert_reference(x, from, to)), "%s %a to %s",
               pn_dtype_name(from), pn_number_real(x), pn_dtype_name(to));
    }
}

static void test_conversions(void) {
    for (pn_dtype to = 0; to < PN_DTYPE_COUNT; to++) {
        for (pn_dtype from = 0; from < PN_DTYPE_COUNT; from++) {
            for (const int *n = lengths; n < lengths + PN_LENGTH(lengths); n++) {
                check_conversion(to, from, (pn_span){random_run(0, *n, from, false)}, *n);
                check_conversion(to, from, (pn_span){random_run(0, *n, from, true)}, *n);
                for (int i = 0; i < 4; i++)
                    check_conversion(to, from, (pn_span){random_run(0, 1, from, true), true}, *n);
            }
        }
    }
}

static void check_fold(pn_fold fold, pn_dtype dtype, bool by_rows, int rows, int length) {
    static const pn_map_op ops[] = {PN_ADD, PN_MUL, PN_MAX, PN_MIN};
    const pn_fold_loops *loops = PN_ISA_SELECT(pn_fold_loops);
    pn_dtype wide = pn_is_float(dtype) ? PN_F64 : PN_I64;
    int count = by_rows ? rows : length, depth = by_rows ? length : rows;
    char *x = random_run(0, rows * length, dtype, !pn_is_float(dtype) && fold != PN_FOLD_PRODUCT);
    // Keep products from collapsing to zero, and bools from being settled at once.
    for (int i = 0; i < rows * length; i++) {
        if (dtype == PN_BOOL && test_random() % depth != 0)
            put(x, i, dtype, fold == PN_FOLD_MAX ? 0 : 1 << i % 8);
        if (fold == PN_FOLD_PRODUCT)
            put(x, i, dtype,
                pn_is_float(dtype) ? pn_number_encode(pn_real(1 + test_uniform() / 2), dtype)
                                   : (int64_t)random_word() | 1);
    }
    if (pn_is_float(dtype) && rows > 1 && length > 1)
        put(x, test_random() % (rows * length), dtype, pn_number_encode(pn_real(NAN), dtype));
    pn_number start = pn_integer(dtype == PN_BOOL ? fold == PN_FOLD_MIN : 3);
    char *totals = guarded(1, count * 8);
    for (int i = 0; i < count; i++)
        put(totals, i, wide, pn_number_encode(start, wide));
    (by_rows ? loops->rows : loops->columns)[fold][dtype](totals, x, rows, length);
    CHECK(is_guard_intact(totals));

    for (int i = 0; i < count; i++) {
        pn_number y = wide == PN_F64 ? pn_real(pn_number_real(start)) : start;
        for (int k = 0; k < depth; k++) {
            pn_number next = get(x, by_rows ? i * length + k : k * length + i, dtype);
            if (wide == PN_F64)
                real_reference(ops[fold], wide, y.real, next.real, &y.real);
            else
                y.integer = integer_reference(ops[fold], wide, y.integer, next.integer);
        }
        // Only a row of floats may be taken in another order.
        double scale = fold == PN_FOLD_SUM ? 70.0 * length : fabs(y.real);
        bool is_close = by_rows && wide == PN_F64 && fold <= PN_FOLD_PRODUCT &&
                        fabs(get(totals, i, wide).real - y.real) <= 1e-14 * scale;
        CHECKF(is_close || holds(totals, i, wide, pn_number_encode(y, wide)),
               "fold %d of %s %d in %d by %d %s", fold, by_rows ? "row" : "column", i, rows, length,
               pn_dtype_name(dtype));
    }
}

static void test_folds(void) {
    for (pn_fold fold = 0; fold < PN_FOLD_COUNT; fold++) {
        int dtypes = fold <= PN_FOLD_PRODUCT ? PN_ON_NUMBERS : PN_ON_MATH;
        for (pn_dtype dtype = 0; dtype < PN_DTYPE_COUNT; dtype++) {
            for (int i = 0; dtypes >> dtype & 1 && i < PN_LENGTH(lengths); i++) {
                for (int rows = 1; rows < 20; rows += 6) {
                    check_fold(fold, dtype, true, rows, lengths[i]);
                    check_fold(fold, dtype, false, rows, lengths[i]);
                }
            }
        }
    }
}

static void philox_reference(uint32_t words[4], uint32_t key0, uint32_t key1) {
    for (int round = 0; round < 10; round++, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
        uint64_t a = (uint64_t)words[0] * 0xd2511f53, b = (uint64_t)words[2] * 0xcd9e8d57;
        uint32_t next[4] = {(uint32_t)(b >> 32) ^ words[1] ^ key0, (uint32_t)b,
                            (uint32_t)(a >> 32) ^ words[3] ^ key1, (uint32_t)a};
        memcpy(words, next, sizeof next);
    }
}

// The known answers that its authors publish. Two have counters beyond the loop's 64 bits, so they
// vouch for the reference, and the reference for the loop.
static void test_philox_reference(void) {
    struct {
        uint32_t words[4], key[2], answer[4];
    } known[] = {
        {{0}, {0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (int i = 0; i < PN_LENGTH(known); i++) {
        philox_reference(known[i].words, known[i].key[0], known[i].key[1]);
        CHECK(memcmp(known[i].words, known[i].answer, sizeof known[i].answer) == 0);
    }
}

static void test_sequences(void) {
    static const uint64_t counters[] = {0, UINT32_MAX - 5, UINT64_MAX - 5};
    const pn_source_loops *loops = PN_ISA_SELECT(pn_source_loops);
    for (const int *n = lengths; n < lengths + PN_LENGTH(lengths); n++) {
        for (int first = 0; first < 12; first++) {
            char *out = guarded(0, *n * 8);
            loops->iota((int64_t *)out, INT32_MAX - first, *n);
            CHECK(is_guard_intact(out));
            for (int64_t i = 0; i < *n; i++)
                CHECK(holds(out, i, PN_I64, INT32_MAX - first + i));

            uint64_t seed = random_word(), counter = counters[first % 3];
            out = guarded(0, *n * 4);
            loops->random_bits((uint32_t *)out, seed, counter, first, *n);
            CHECK(is_guard_intact(out));
            for (int i = 0; i < *n; i++) {
                uint64_t block = counter + (uint64_t)(first + i) / 4;
                uint32_t words[4] = {(uint32_t)block, (uint32_t)(block >> 32)};
                philox_reference(words, (uint32_t)seed, (uint32_t)(seed >> 32));
                CHECK(holds(out, i, PN_U32, words[(first + i) % 4]));
            }
        }
    }
}

static void check_move(int size, pn_plane to, pn_plane from, int rows, int length) {
    int64_t to_bytes = ((rows - 1) * to.row_stride + (length - 1) * to.stride + 1) * size;
    int64_t from_bytes = ((rows - 1) * from.row_stride + (length - 1) * from.stride + 1) * size;
    char *source = from.data = guarded(0, from_bytes), *expected = guarded(1, to_bytes);
    for (int64_t i = 0; i < from_bytes; i++)
        source[i] = (char)test_random();
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < length; i++)
            memcpy(expected + (row * to.row_stride + i * to.stride) * size,
                   source + (row * from.row_stride + i * from.stride) * size, (size_t)size);
    to.data = guarded(2, to_bytes);
    pn_move(size, to, from, rows, length);
    CHECKF(is_guard_intact(to.data) && memcmp(to.data, expected, (size_t)to_bytes) == 0,
           "%d by %d of size %d, strides %d from %d", rows, length, size, (int)to.stride,
           (int)from.stride);
}

static void test_moves(void) {
    static const int heights[] = {1, 2, 5, 16, 35};
    for (int size = 1; size <= 8; size *= 2) {
        for (const int *n = lengths; n < lengths + PN_LENGTH(lengths); n++) {
            for (const int *m = heights; m < heights + PN_LENGTH(heights); m++) {
                // A destination may take only the first four.
                const pn_plane layouts[] = {{NULL, *n, 1},     {NULL, *n + 3, 1}, {NULL, 1, *m + 1},
                                            {NULL, 2 * *n, 2}, {NULL, 0, 1},      {NULL, 1, 0},
                                            {NULL, 0, 0},      {NULL, 2, 2 * *m}};
                for (int to = 0; to < 4; to++)
                    for (int from = 0; from < PN_LENGTH(layouts); from++)
                        check_move(size, layouts[to], layouts[from], *m, *n);
            }
        }
    }
}

int main(void) {
    on_each_isa(test_maps);
    on_each_isa(test_conversions);
    on_each_isa(test_folds);
    test_philox_reference();
    on_each_isa(test_sequences);
    on_each_isa(test_moves);
    return finish_tests();
}
