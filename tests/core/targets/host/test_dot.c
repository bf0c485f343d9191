// PN_DOT against plain loops in double, at sizes on both sides of every tile, block and method.
#include "dot_cases.h"

static const pn_dtype dtypes[] = {PN_F32, PN_BF16, PN_F16, PN_F64, PN_I32, PN_I64};
enum { FLOAT_DTYPES = 4 };

static void test_small_batches(void) {
    for (int i = 0; i < 400; i++) {
        dot_case c = {.dtype = dtypes[i % PN_LENGTH(dtypes)],
                      .batch_rank = (int)(test_random() % 4)};
        c.m = random_size();
        c.k = i % 23 == 0 ? 0 : random_size();
        c.n = random_size();
        c.a = random_factor();
        c.b = random_factor();
        for (int axis = 0; axis < c.batch_rank; axis++)
            c.batch[axis] = random_between(1, 3);
        check_case(c);
    }
}

static void test_every_tile_height(void) {
    for (int64_t m = 1; m <= 18; m++)
        for (int64_t n = 64; n <= 112; n += 24) {
            check_case((dot_case){PN_F32, m, 19, n});
            check_case((dot_case){PN_F64, m, 19, n + m % 2 * 3});
        }
}

static void test_blocks_and_threads(void) {
    static const int64_t sizes[][3] = {
        {1, 4133, 37}, {3, 41, 4203},  {4, 300, 259}, {331, 300, 1},  {9, 401, 203},
        {8, 33, 1031}, {2, 1103, 251}, {65, 421, 75}, {263, 391, 21}, {259, 5, 70},
    };
    for (int i = 0; i < PN_LENGTH(sizes); i++)
        for (int d = 0; d < FLOAT_DTYPES; d++)
            for (layout b = ROWS; b <= COLUMNS; b++) {
                layout a = (layout)((d / 2 + i) % 2);
                check_case((dot_case){dtypes[d], sizes[i][0], sizes[i][1], sizes[i][2], {a}, {b}});
            }
    check_case((dot_case){PN_F32, 261, 390, 350, {COLUMNS}, {COLUMNS}});
    check_case((dot_case){PN_I32, 70, 90, 110, {ROWS}, {COLUMNS}});
    check_case((dot_case){PN_F32, 5, 6, 7, {ROWS}, {COLUMNS}, 2, {31, 29}});
    check_case((dot_case){PN_BF16, 50, 70, 90, {ROWS, 0, 1}, {ROWS}, 1, {3}});
}

static void test_few_rows_of_any_number(void) {
    for (int64_t m = 1; m <= 8; m++)
        check_case(
            (dot_case){dtypes[m % FLOAT_DTYPES], m, 290 + m, 204 + m % 2, {ROWS}, {COLUMNS}});
    check_case((dot_case){PN_BF16, 1, 4200, 44, {ROWS}, {COLUMNS}});
}

static void test_bytes(void) {
    static const int64_t sizes[][3] = {{1, 301, 204}, {5, 70, 131}, {2, 1103, 251}, {3, 7, 9},
                                       {9, 801, 37},  {20, 48, 64}, {263, 91, 21}};
    for (int i = 0; i < PN_LENGTH(sizes); i++)
        for (layout b = ROWS; b <= SPREAD; b++) {
            dot_case c = {PN_I8, sizes[i][0], sizes[i][1], sizes[i][2], random_factor(), {b}};
            check_case(c);
            c.dtype = dtypes[(i + (int)b) % 3];
            c.has_bytes = true;
            check_case(c);
        }
    check_case((dot_case){PN_F32, 4, 40, 33, {ROWS}, {COLUMNS}, 2, {3, 2}, true});
}

static void test_four_bits(void) {
    static const int64_t rows[] = {1, 3, 4, 13, 259};
    for (int i = 0; i < PN_LENGTH(rows); i++)
        for (int64_t group = 32, turn = i; group <= 256; group *= 2, turn++)
            check_int4_case(dtypes[turn % 3], rows[i], group * (i < 4 ? 3 + 2 * i : 3),
                            i < 2 ? 203 : 19 + turn, group);
}

// The padding of a panel or of a last vector must not turn an infinity into NaN.
static void test_infinity_stays_in_its_column(void) {
    enum { K = 37, N = 35, COLUMN = N - 2 };
    float ones[11 * K], b[K * N];
    for (int i = 0; i < PN_LENGTH(ones); i++)
        ones[i] = 1;
    for (int64_t m = 1; m <= 11; m += 10)
        for (layout order = ROWS; order <= COLUMNS; order++) {
            int64_t down = order == ROWS ? N : 1, across = order == ROWS ? 1 : K;
            for (int i = 0; i < PN_LENGTH(b); i++)
                b[i] = i == (K - 6) * down + COLUMN * across ? INFINITY : 1;
            pn_array operands[2] = {{ones, PN_F32, 2, {m, K}, {K, 1}},
                                    {b, PN_F32, 2, {K, N}, {down, across}}};
            pn_array result = {NULL, PN_F32, 2, {m, N}};
            run_kernel(pn_host_dot, (pn_launch){.operand_count = 2, .operands = operands}, &result);
            for (int64_t i = 0; i < m * N; i++)
                CHECK(element_at(&result, i).real == (i % N == COLUMN ? INFINITY : (double)K));
            free(result.data);
        }
}

int main(void) {
    on_each_isa(test_small_batches);
    on_each_isa(test_every_tile_height);
    on_each_isa(test_blocks_and_threads);
    on_each_isa(test_few_rows_of_any_number);
    on_each_isa(test_bytes);
    on_each_isa(test_four_bits);
    on_each_isa(test_infinity_stays_in_its_column);
    return finish_tests();
}
