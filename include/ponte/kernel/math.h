// Elementary functions of vectors: pn_exp_f32, pn_log_f64 and so on. The algorithms are in
// math.inc, written once for both precisions; this file has the numbers that differ.
//
// Each polynomial, constant term first, is a least-squares fit at 120 Chebyshev nodes, weighted by
// its effect on the function's relative error. Its terms were rounded one at a time, and the rest
// fitted again after each. No fit is off by half a unit in the last place.
//
//   exp   (e^r - 1 - r) / r^2             in r,      |r| <= 0.35
//   log   (2 atanh(s) / s - 2) / s^2      in s^2,    |s| <= 3 - 2 sqrt(2)
//   sin   (sin(r) / r - 1) / r^2          in r^2,    |r| a little past pi / 4
//   cos   (cos(r) - 1) / r^2              in r^2,    likewise
//   erf   erf(x) / x - 1                  in x^2,    |x| <= 1
//   erfc  erfc(x)^(1/4)                   in x - 1,  from 1 to where erf rounds to 1
//
// The parts of a constant add up to it. The first part of ln 2 is short enough that its product
// with any exponent is exact.
#ifndef PONTE_KERNEL_MATH_H
#define PONTE_KERNEL_MATH_H

#include <float.h>

#include "ponte/kernel/vector.h"

static const float pn_half_pi_parts_f32[] = {0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
static const float pn_ln2_parts_f32[] = {0x1.62e4p-1F, 0x1.7f7d1cp-20F};
static const float pn_exp_terms_f32[] = {0x1.fffffep-2F, 0x1.5554a8p-3F, 0x1.55571ep-5F,
                                         0x1.122de2p-7F, 0x1.6b7092p-10F};
static const float pn_log_terms_f32[] = {0x1.55557ap-1F, 0x1.995ed6p-2F, 0x1.31e09ep-2F};
static const float pn_sin_terms_f32[] = {-0x1.55553cp-3F, 0x1.1103c6p-7F, -0x1.98263ep-13F};
static const float pn_cos_terms_f32[] = {-0x1p-1F, 0x1.555544p-5F, -0x1.6c08a6p-10F,
                                         0x1.98f2c6p-16F};
static const float pn_erf_terms_f32[] = {0x1.06eba8p-3F,  -0x1.81274p-2F, 0x1.ce2d5p-4F,
                                         -0x1.b7fe8ep-6F, 0x1.542deep-8F, -0x1.a5099ep-11F,
                                         0x1.4c2f4cp-14F};
static const float pn_erfc_terms_f32[] = {0x1.427126p-1F,  -0x1.a97516p-2F, 0x1.1bb03cp-8F,
                                          0x1.a00ae4p-5F,  -0x1.e13c68p-9F, -0x1.6cb182p-8F,
                                          0x1.69110cp-10F, 0x1.52947cp-18F, -0x1.7de3dep-16F};

#define REAL float
#define VECTOR pn_vf32
#define BITS pn_vu32
#define TYPED(name) pn_##name##_f32
#define LIMIT(name) FLT_##name
#define LIBM(name) name##f
#define ERF_IS_ONE 4
#define LARGEST_REDUCED_ANGLE 0x1p20F
#include "ponte/kernel/math.inc"

static const double pn_half_pi_parts_f64[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                              -0x1.f1976b7ed8fbcp-110};
static const double pn_ln2_parts_f64[] = {0x1.62e42fefa4p-1, -0x1.8432a1b0e2634p-43};
static const double pn_exp_terms_f64[] = {0x1p-1,
                                          0x1.5555555555559p-3,
                                          0x1.555555555554ap-5,
                                          0x1.111111110f5b8p-7,
                                          0x1.6c16c16c1c1d6p-10,
                                          0x1.a01a01b06f767p-13,
                                          0x1.a01a0186e1ef6p-16,
                                          0x1.71ddf6a2b31dbp-19,
                                          0x1.27e521d3990e2p-22,
                                          0x1.af623043421f3p-26,
                                          0x1.1f05851c4875ep-29};
static const double pn_log_terms_f64[] = {
    0x1.5555555555594p-1, 0x1.999999997f6eep-2, 0x1.24924942423edp-2, 0x1.c71c51ceeacd2p-3,
    0x1.746649e261b8dp-3, 0x1.39a0b1c03dbcbp-3, 0x1.2f0f4cbb2f684p-3};
static const double pn_sin_terms_f64[] = {-0x1.5555555555548p-3,  0x1.111111110f71p-7,
                                          -0x1.a01a019be1fabp-13, 0x1.71de354cb2a2fp-19,
                                          -0x1.ae5e435cfa07fp-26, 0x1.5d889661af313p-33};
static const double pn_cos_terms_f64[] = {-0x1p-1,
                                          0x1.555555555554ap-5,
                                          -0x1.6c16c16c14e2cp-10,
                                          0x1.a01a019c62da7p-16,
                                          -0x1.27e4f7d2e990dp-22,
                                          0x1.1ee9c76e712f8p-29,
                                          -0x1.8f9c0fe672385p-37};
static const double pn_erf_terms_f64[] = {
    0x1.06eba8214db68p-3,  -0x1.812746b0379b4p-2,  0x1.ce2f21a040a5ep-4,  -0x1.b82ce311f49a9p-6,
    0x1.565bccf8bd912p-8,  -0x1.c02db035571f1p-11, 0x1.f9a2ba5a675fap-14, -0x1.f4ca4de40ff53p-17,
    0x1.b97ffcd589cc3p-20, -0x1.5c08c58c8dedp-23,  0x1.d7298f0290a9p-27,  -0x1.abe1004c263f1p-31};
static const double pn_erfc_terms_f64[] = {
    0x1.427126547746ep-1,   -0x1.a974fbfa9be52p-2,  0x1.1ad5cbace437ap-8,   0x1.a0e537aea4ed1p-5,
    -0x1.082c9d17aea0fp-8,  -0x1.4325987b5d618p-8,  0x1.9743a2497788dp-11,  0x1.368026cc4a399p-12,
    -0x1.33e33a48b606ep-14, -0x1.3ea129e1fba01p-17, 0x1.e582576ce111bp-19,  0x1.244ceb3fdeba8p-22,
    -0x1.36c187ff7a4c3p-23, -0x1.39a5ca680aed6p-28, 0x1.4785b7b66f2b5p-30,  0x1.67da6c97694d9p-29,
    -0x1.1c3bff2f79adbp-30, 0x1.9a0d83ea2e416p-33,  -0x1.4da9c687fd2f7p-36, 0x1.2b98d73f6f71dp-40,
    -0x1.d2b98d3076762p-46};

#define REAL double
#define VECTOR pn_vf64
#define BITS pn_vu64
#define TYPED(name) pn_##name##_f64
#define LIMIT(name) DBL_##name
#define LIBM(name) name
#define ERF_IS_ONE 6
#define LARGEST_REDUCED_ANGLE 0x1p40
#include "ponte/kernel/math.inc"

#endif
