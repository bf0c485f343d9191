// What the processor can do at best: the loops of bench/limits.py, which compiles this for the
// machine at hand and runs each loop on every thread at once.
#include <stdint.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif
enum { LANES = VECTOR_BYTES / 4, CHAINS = VECTOR_BYTES == 32 ? 12 : 24, STREAMS = 4 };

typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

// Independent multiply-adds, all in registers. Returns the number of floating-point operations.
double multiply_add(int64_t rounds, float *sink) {
    floats sums[CHAINS], factor = (floats){0} + *sink, total = {0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] = (floats){0} + (float)i;
    for (int64_t round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] += sums[i] * factor;
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    *sink = total[0];
    return 2.0 * (double)rounds * CHAINS * LANES;
}

// Reads `count` floats, as a few sequential streams. Returns the number of bytes.
double read_all(const float *data, int64_t count, float *sink) {
    int64_t length = count / STREAMS / LANES * LANES;
    floats sums[STREAMS] = {0};
    for (int64_t at = 0; at < length; at += LANES)
#pragma GCC unroll 4
        for (int i = 0; i < STREAMS; i++)
            sums[i] += *(const floats *)(data + i * length + at);
    *sink = (sums[0] + sums[1] + sums[2] + sums[3])[0];
    return 4.0 * (double)length * STREAMS;
}
