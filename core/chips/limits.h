// The parts of a chip's table that decide which operations it is given. Nothing here owns memory.
#ifndef PN_CHIPS_LIMITS_H
#define PN_CHIPS_LIMITS_H

#include <stdbool.h>

// What a chip cannot compute as the IR defines it. Zeroed, it has no limit.
typedef struct pn_limits {
    // These are refused when they are recorded. The dtypes are 64-bit ones, a bit each.
    unsigned missing_dtypes;
    bool cannot_sort;
    bool cannot_loop; // a number of times that depends on data
    // These are rewritten by pn_legalize.
    bool converts_by_rounding; // so a float must be truncated before it becomes an integer
    bool lacks_mixed_dot; // for some shapes, a product of halves compiles, and then fails to run
    unsigned dtypes_without_dot;
    bool scatters_only_floats; // where a scatter combines its updates, and does not just replace
    bool has_short_fourier;    // its kernel takes only what pn_is_short_fourier accepts
    bool attends_by_cudnn;     // whose kernels take only some shapes, and differ at the edges
    // These decide how a collective is recorded.
    unsigned dtypes_without_all_reduce;
    bool links_span_world; // its vendor compiles a collective for all of a job's chips
} pn_limits;

// What a plugin's compiler needs written differently. Zeroed, it is plain StableHLO.
typedef struct pn_dialect {
    // Dtypes that the module must not mention. A buffer holds them as pairs of u32. An int64 is
    // computed on both; any other, if the user lets it into a graph, in 32 bits.
    unsigned narrowed_dtypes;
    bool truncates_int64; // to 32 bits too, which is quicker. Only the user chooses this
    // Its f32 division and square root can miss by a bit, so that x / x is not always 1.
    bool approximates_f32;
    // It sums products of halves in f32, but a convolution that is to give f32 widens its operands
    // first. So a product gives a half if no more is wanted. Otherwise it may use TF32, which holds
    // every half exactly.
    bool has_tensor_cores;
    // Its convolution multiplies zeros that the CPU's kernels have not: between groups, and around
    // the output in an input's gradient.
    bool convolves_extra_zeros;
    // Its top_k kernel compares as floats do, and so passes over NaN.
    bool top_k_skips_nan;
    // It fuses an update in place with reads of the same array, which then see the new elements.
    bool writes_overtake_reads;
    bool lacks_f64_bitcast; // from an f64, which it keeps as two f32s
    bool lacks_dilated_windows;
    bool lacks_two_dilations; // of a convolution's input and of its kernel, at once

    // These are for operations that a compiler is known to take. Any other gets an equivalent.
    bool has_int8_dot, has_float8_dot;
    bool has_linear_algebra; // fft, cholesky and triangular_solve, in single precision
} pn_dialect;

#endif
