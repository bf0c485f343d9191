// What the C tests share. Each test file is a program: it runs its cases, then returns
// finish_tests(). A failed check prints where it was and lets the program go on.
#ifndef PN_TESTS_CHECK_H
#define PN_TESTS_CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "ponte/types.h"
#include "targets/host/isa.h"

static long checks_run, checks_failed;

// CHECK(condition), or CHECKF(condition, format, ...) to say which case failed.
#define CHECKF(condition, ...)                                                                     \
    do {                                                                                           \
        checks_run++;                                                                              \
        if (!(condition) && checks_failed++ < 20) {                                                \
            printf("%s:%d: failed (%s): ", __FILE__, __LINE__, pn_isa_name(pn_isa_current()));     \
            printf(__VA_ARGS__);                                                                   \
            printf("\n");                                                                          \
        }                                                                                          \
    } while (0)
#define CHECK(condition) CHECKF(condition, "%s", #condition)
#define CHECK_OK(status) CHECKF((status) == PN_OK, "%s: %s", #status, pn_error_message())

static inline int finish_tests(void) {
    printf("%ld checks, %ld failed\n", checks_run, checks_failed);
    return checks_run > 0 && checks_failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static inline void on_each_isa(void (*test)(void)) {
    for (pn_isa isa = 0; isa < PN_ISA_COUNT; isa++) {
        if (!pn_isa_is_supported(isa)) continue;
        pn_isa_use(isa);
        test();
    }
}

// Zeroed memory, or the end of the test.
static inline void *test_allocate(int64_t count, int64_t element_bytes) {
    void *memory = calloc((size_t)(count > 0 ? count : 1), (size_t)element_bytes);
    if (!memory) abort();
    return memory;
}

// A fixed pseudo-random sequence.
static inline uint32_t test_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

// In [-1, 1).
static inline double test_uniform(void) { return test_random() * 0x1p-31 - 1; }

#endif
