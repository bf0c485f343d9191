#include "convolution_cases.h"

static void test_random_geometries(void) {
    static const pn_dtype dtypes[] = {PN_F32, PN_BF16, PN_F16, PN_F64};
    static const int64_t longest[] = {70, 19, 7};
    for (int i = 0; i < 240; i++) {
        convolution_case c = {.dtype = dtypes[i % PN_LENGTH(dtypes)], .rank = 1 + i % 3};
        c.images = random_between(1, 3);
        c.groups = random_between(1, 3);
        c.input_channels = random_between(1, 7);
        c.output_channels = random_between(1, 8);
        for (int j = 0; j < c.rank; j++) {
            case_axis *a = &c.axes[j];
            a->input = random_between(1, longest[c.rank - 1]);
            a->taps = random_between(1, 6 - c.rank);
            a->stride = test_random() % 2 ? 1 : random_between(2, 4);
            a->dilation = test_random() % 2 ? 1 : random_between(2, 6);
            a->padding = random_between(0, 3);
            a->extra_outputs = random_between(-1, 1);
        }
        check_convolution(c);
    }
}

static void test_blocks_and_threads(void) {
    static const convolution_case cases[] = {
        {PN_F32, 2, 1, 45, 13, 2, {{23, 3, 1, 1, 1}, {25, 3, 1, 1, 1}}},  // large images
        {PN_BF16, 5, 1, 47, 29, 2, {{7, 3, 1, 1, 1}, {7, 3, 1, 1, 1}}},   // small ones
        {PN_BF16, 2, 1, 99, 19, 2, {{13, 3, 1, 1, 1}, {17, 3, 2, 1, 1}}}, // deep, and odd
        {PN_F32, 2, 2, 1, 17, 1, {{203, 10, 5, 1, 0}}},                   // thin inputs
        {PN_BF16, 2, 1, 3, 50, 2, {{17, 7, 2, 1, 3}, {12, 7, 2, 2, 3, 1}}},
        {PN_F64, 1, 1, 2, 16, 3, {{4, 2, 1, 1, 2}, {5, 3, 2, 1, 1}, {3, 3, 1, 1, 0}}},
        {PN_F64, 3, 2, 25, 7, 2, {{15, 3, 2, 1, 1}, {21, 3, 2, 1, 1}}},
        {PN_F32, 2, 1, 3, 10, 2, {{50, 7, 2, 1, 3}, {61, 7, 2, 1, 3}}},
        {PN_F16, 3, 1, 9, 531, 1, {{50, 1, 1, 1, 0}}},                  // many channels
        {PN_F32, 150, 1, 20, 9, 2, {{3, 3, 1, 1, 0}, {3, 3, 1, 1, 0}}}, // one position
        {PN_F32, 2, 37, 1, 1, 2, {{29, 3, 1, 1, 1}, {30, 3, 1, 1, 1}}}, // depthwise
        {PN_F32, 1, 1, 2, 3, 3, {{9, 2, 1, 1, 0}, {35, 3, 1, 2, 2}, {41, 3, 1, 1, 1}}},
        {PN_F32, 1, 1, 2, 2, 3, {{5, 2, 1, 1, 0}, {35, 3, 1, 2, 2}, {41, 3, 1, 1, 1}}},
        {PN_F32, 2, 2, 2, 1, 2, {{190, 2, 1, 1, 1}, {181, 2, 1, 1, 0}}},  // too large for scratch
        {PN_BF16, 3, 2, 11, 14, 2, {{13, 1, 1, 1, 0}, {11, 1, 1, 1, 0}}}, // a plain product
        {PN_F64, 1, 1, 1, 2, 1, {{9001, 5, 1, 1, 2}}},                    // one long line
    };
    for (int i = 0; i < PN_LENGTH(cases); i++)
        check_convolution(cases[i]);
}

static void test_three_by_three(void) {
    static const convolution_case cases[] = {
        {PN_F32, 2, 1, 33, 53, 2, {{16, 3, 1, 1, 1}, {18, 3, 1, 1, 1}}},
        {PN_F16, 9, 1, 32, 35, 2, {{7, 3, 1, 1, 1}, {7, 3, 1, 1, 1}}},      // odd images
        {PN_F32, 1, 1, 35, 32, 2, {{5, 3, 1, 1, 0, 1}, {141, 3, 1, 1, 2}}}, // long lines
    };
    for (int i = 0; i < PN_LENGTH(cases); i++)
        check_convolution(cases[i]);
}

static void test_infinity_stays_in_its_windows(void) {
    enum { CHANNELS = 32, SIDE = 24, Y = 5, X = 8 };
    problem p = make_problem(&(convolution_case){
        PN_F32, 1, 1, CHANNELS, CHANNELS, 2, {{SIDE, 3, 1, 1, 1}, {SIDE, 3, 1, 1, 1}}});
    ((float *)p.tensors[INPUT].data)[Y * SIDE + X] = INFINITY;
    pn_array operands[2], result;
    run_kernel(pn_host_convolution, launch_of(&p, OUTPUT, operands, &result), &result);
    for (int i = 0; i < CHANNELS * SIDE * SIDE; i++) {
        bool is_reached = abs(i / SIDE % SIDE - Y) <= 1 && abs(i % SIDE - X) <= 1;
        double y = element_at(&result, i).real;
        CHECK(is_reached ? isinf(y) : isfinite(y));
    }
    free(result.data);
    free_problem(&p);
}

static void test_empty_operands(void) {
    check_convolution((convolution_case){PN_F32, 0, 1, 2, 3, 1, {{5, 3, 1, 1, 1}}});
    check_convolution((convolution_case){PN_BF16, 2, 1, 0, 3, 1, {{5, 3, 1, 1, 1}}});
    check_convolution((convolution_case){PN_F64, 2, 1, 2, 0, 1, {{5, 3, 1, 1, 1}}});
    check_convolution((convolution_case){PN_F32, 2, 1, 2, 3, 1, {{0, 3, 1, 1, 2}}});
}

// Padding and dilation of this size would exhaust memory if the gaps were stored.
static void test_distant_taps(void) {
    const int64_t far = (int64_t)1 << 40;
    check_convolution(
        (convolution_case){PN_F32, 2, 1, 5, 6, 2, {{4, 3, 1, far, far}, {9, 3, 1, far, far}}});
    check_convolution(
        (convolution_case){PN_F32, 2, 1, 5, 6, 2, {{4, 2, far, 1, far}, {9, 2, far, 1, 0}}});
}

// Under each limit a part either succeeds, or fails cleanly and holds nothing.
static void test_out_of_memory(void) {
    problem p = make_problem(&(convolution_case){PN_BF16, 2, 1, 6, 7, 1, {{40, 3, 2, 1, 1}}});
    for (int part = 0; part < PARTS; part++) {
        pn_array operands[2], result;
        pn_launch launch = launch_of(&p, part, operands, &result);
        result.data = test_allocate(count_from(&result, 0), sizeof(float));
        pn_status status = PN_OUT_OF_MEMORY;
        int64_t limit = 0;
        for (; status == PN_OUT_OF_MEMORY && limit < 1 << 16; limit += 128) {
            pn_memory_set_limit(limit);
            status = pn_host_convolution(&launch);
            CHECK(bytes_in_use() == 0);
        }
        CHECK(status == PN_OK && limit > 128);
        free(result.data);
    }
    pn_memory_set_limit(INT64_MAX);
    free_problem(&p);
}

int main(void) {
    on_each_isa(test_random_geometries);
    on_each_isa(test_blocks_and_threads);
    on_each_isa(test_three_by_three);
    on_each_isa(test_infinity_stays_in_its_windows);
    on_each_isa(test_empty_operands);
    on_each_isa(test_distant_taps);
    test_out_of_memory();
    return finish_tests();
}
