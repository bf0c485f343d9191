// Finding elements, and moving any float type to and from vectors: what the macros of
// ponte/kernel.h call.
#ifndef PONTE_KERNEL_LANES_H
#define PONTE_KERNEL_LANES_H

#include "ponte/kernel/vector.h"
#include "ponte/types.h"

#define PN_OFFSET(strides, indices)                                                                \
    pn_offset_of(strides, sizeof(indices) / sizeof(int64_t), indices)

PN_INLINE int64_t pn_offset_of(const int64_t *strides, size_t count, const int64_t *indices) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < count; axis++)
        offset += indices[axis] * strides[axis];
    return offset;
}

PN_INLINE int64_t pn_offset_of_row(int rank, const int64_t *sizes, const int64_t *strides,
                                   int64_t row) {
    int64_t offset = 0;
    for (int axis = rank - 2; axis > 0; row /= sizes[axis--])
        offset += row % sizes[axis] * strides[axis];
    return rank > 1 ? offset + row * strides[0] : 0;
}

typedef struct pn_f16 {
    uint16_t bits;
} pn_f16;
typedef struct pn_bf16 {
    uint16_t bits;
} pn_bf16;

PN_INLINE float pn_get_f16(const pn_f16 *from) { return pn_f16_widen(from->bits); }
PN_INLINE float pn_get_bf16(const pn_bf16 *from) { return pn_bf16_widen(from->bits); }
PN_INLINE float pn_get_f32(const float *from) { return *from; }
PN_INLINE double pn_get_f64(const double *from) { return *from; }
PN_INLINE void pn_set_f16(pn_f16 *to, float x) { to->bits = pn_f16_narrow(x); }
PN_INLINE void pn_set_bf16(pn_bf16 *to, float x) { to->bits = pn_bf16_narrow(x); }
PN_INLINE void pn_set_f32(float *to, float x) { *to = x; }
PN_INLINE void pn_set_f64(double *to, double x) { *to = x; }

#define PN_DEFINE_LANES(name, element, vector, lanes)                                              \
    PN_INLINE vector pn_gather_##name(const element *from, int64_t step, int64_t count) {          \
        if (step == 1 && count >= lanes) return pn_load_##name(from);                              \
        vector x = {0};                                                                            \
        for (int64_t i = 0; i < count && i < lanes; i++)                                           \
            x[i] = pn_get_##name(from + i * step);                                                 \
        return x;                                                                                  \
    }                                                                                              \
    PN_INLINE void pn_scatter_##name(element *to, int64_t count, vector x) {                       \
        if (count >= lanes) {                                                                      \
            for (int i = 0; i < lanes; i++) /* of a fixed length, so it becomes one store */       \
                pn_set_##name(to + i, x[i]);                                                       \
        } else {                                                                                   \
            for (int64_t i = 0; i < count; i++)                                                    \
                pn_set_##name(to + i, x[i]);                                                       \
        }                                                                                          \
    }
PN_DEFINE_LANES(f16, pn_f16, pn_vf32, PN_LANES_F32)
PN_DEFINE_LANES(bf16, pn_bf16, pn_vf32, PN_LANES_F32)
PN_DEFINE_LANES(f32, float, pn_vf32, PN_LANES_F32)
PN_DEFINE_LANES(f64, double, pn_vf64, PN_LANES_F64)

#define PN_DEFINE_SUM(name, element, lanes)                                                        \
    PN_INLINE element pn_sum_##name(pn_v##name x) {                                                \
        for (int width = lanes / 2; width > 0; width /= 2)                                         \
            for (int i = 0; i < width; i++)                                                        \
                x[i] += x[i + width];                                                              \
        return x[0];                                                                               \
    }
PN_DEFINE_SUM(f32, float, PN_LANES_F32)
PN_DEFINE_SUM(f64, double, PN_LANES_F64)

// The one of `prefix` and a dtype's name that suits what a pointer points to, or a vector.
#define PN_BY_POINTER(pointer, prefix)                                                             \
    _Generic(*(pointer),                                                                           \
        pn_f16: prefix##f16,                                                                       \
        pn_bf16: prefix##bf16,                                                                     \
        float: prefix##f32,                                                                        \
        double: prefix##f64)
#define PN_DTYPE_AT(pointer)                                                                       \
    _Generic(*(pointer), pn_f16: PN_F16, pn_bf16: PN_BF16, float: PN_F32, double: PN_F64)
#define PN_BY_VECTOR(x, prefix) _Generic((x), pn_vf32: prefix##f32, pn_vf64: prefix##f64)

#endif
