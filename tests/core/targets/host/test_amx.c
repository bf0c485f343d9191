// The AMX row of the micro-kernels, on any x86 processor, over a model of its instructions. The
// model fails the test wherever Intel's manual has the processor fault.
#include "convolution_cases.h"
#include "dot_cases.h"

#if defined(__x86_64__)
#include "ponte/kernel/half.h"

enum { REGISTERS = 8, MOST_ROWS = 16, ROW_BYTES = 64, SIZES_AT = 16, ROWS_AT = 48 };

static _Thread_local struct {
    int rows, bytes;
    uint16_t halves[MOST_ROWS][ROW_BYTES / 2];
} tiles[REGISTERS];
static atomic_int faults, products;

static void model_configure(const uint8_t *shapes) {
    memset(tiles, 0, sizeof tiles);
    for (int t = 0; t < REGISTERS; t++) {
        tiles[t].rows = shapes[ROWS_AT + t];
        tiles[t].bytes = shapes[SIZES_AT + 2 * t] | shapes[SIZES_AT + 2 * t + 1] << 8;
        faults += tiles[t].rows > MOST_ROWS || tiles[t].bytes > ROW_BYTES ||
                  (tiles[t].rows == 0) != (tiles[t].bytes == 0);
    }
    faults += shapes[0] != 1;
    for (int i = 1; i < 64; i++)
        faults += shapes[i] && !(i >= SIZES_AT && i < SIZES_AT + 2 * REGISTERS) &&
                  !(i >= ROWS_AT && i < ROWS_AT + REGISTERS);
}

static void model_zero(int t) {
    faults += tiles[t].rows == 0 || tiles[t].bytes % 4 != 0;
    memset(tiles[t].halves, 0, sizeof tiles[t].halves);
}

static void model_load(int t, const char *from, int64_t stride) {
    model_zero(t);
    for (int i = 0; i < tiles[t].rows; i++)
        memcpy(tiles[t].halves[i], from + i * stride, (size_t)tiles[t].bytes);
}

static void model_store(int t, char *to, int64_t stride) {
    faults += tiles[t].rows == 0;
    for (int i = 0; i < tiles[t].rows; i++)
        memcpy(to + i * stride, tiles[t].halves[i], (size_t)tiles[t].bytes);
}

static void model_add_product(int c, int a, int b) {
    products++;
    faults += tiles[c].rows == 0 || tiles[c].rows != tiles[a].rows ||
              tiles[c].bytes != tiles[b].bytes || tiles[a].bytes != 4 * tiles[b].rows;
    for (int i = 0; i < tiles[c].rows; i++)
        for (int j = 0; j < tiles[c].bytes / 4; j++) {
            float sums[2] = {0}, total;
            for (int k = 0; k < 2 * tiles[b].rows; k++)
                sums[k % 2] += pn_bf16_widen(tiles[a].halves[i][k]) *
                               pn_bf16_widen(tiles[b].halves[k / 2][2 * j + k % 2]);
            memcpy(&total, &tiles[c].halves[i][2 * j], sizeof total);
            total += sums[0] + sums[1];
            memcpy(&tiles[c].halves[i][2 * j], &total, sizeof total);
        }
}

#define TILE_CONFIGURE(shapes) model_configure((const uint8_t *)&(shapes))
#define TILE_RELEASE() memset(tiles, 0, sizeof tiles)
#define TILE_ZERO model_zero
#define TILE_LOAD model_load
#define TILE_STORE model_store
#define TILE_ADD_PRODUCT model_add_product
#include "targets/host/kernels/amx.c" // NOLINT(bugprone-suspicious-include)

static void test_products(void) {
    static const int64_t sizes[][3] = {{9, 5, 3},    {16, 32, 16},  {17, 64, 33},  {32, 33, 64},
                                       {49, 96, 81}, {70, 801, 20}, {290, 70, 47}, {3, 40, 20}};
    int before = products;
    for (int i = 0; i < PN_LENGTH(sizes); i++)
        for (layout b = ROWS; b <= COLUMNS; b++) {
            dot_case c = {PN_BF16, sizes[i][0], sizes[i][1], sizes[i][2], random_factor(), {b}};
            check_case(c);
            c.has_bytes = true;
            check_case(c);
        }
    check_int4_case(PN_BF16, 19, 896, 35, 128);
    CHECK(products > before);
    CHECK(faults == 0);
}

static void test_convolutions(void) {
    int before = products;
    check_convolution(
        (convolution_case){PN_BF16, 2, 1, 3, 20, 2, {{15, 7, 2, 1, 3}, {21, 7, 2, 1, 3}}});
    check_convolution(
        (convolution_case){PN_BF16, 3, 2, 32, 35, 2, {{7, 3, 1, 1, 1}, {7, 3, 1, 1, 1}}});
    check_convolution((convolution_case){PN_BF16, 1, 1, 99, 17, 1, {{333, 9, 1, 1, 0}}});
    CHECK(products > before);
    CHECK(faults == 0);
}
#endif

// The linker sends every choice of a micro-kernel here.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
const pn_microkernel *__real_pn_microkernel_for(pn_dtype dtype, pn_isa isa);
const pn_microkernel *__wrap_pn_microkernel_for(pn_dtype dtype, pn_isa isa);
const pn_microkernel *__wrap_pn_microkernel_for(pn_dtype dtype, pn_isa isa) {
    return __real_pn_microkernel_for(dtype, PN_ISA_AMX);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int main(void) {
#if defined(__x86_64__)
    on_each_isa(test_products);
    on_each_isa(test_convolutions);
    return finish_tests();
#else
    return 77;
#endif
}
