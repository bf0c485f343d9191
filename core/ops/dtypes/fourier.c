// Fourier transforms of real and complex signals. Each takes (self, dim, normalization, ...).
#include "ir/compounds/fourier.h"

#include "base/strides.h"
#include "ir/formulas.h"
#include "ops/dtypes/composed.h"

// Its axes are in the order of the result's memory.
typedef struct waveform {
    pn_builder *b;
    pn_fourier_direction direction;
    pn_complex z;
    unsigned axes;
    int last; // the axis that is named last, along which a real signal's spectrum is symmetric
    int order[PN_MAX_RANK]; // where each was among the input's
} waveform;

// The CPU puts the other axes outside the transformed ones, and each group in the input's order.
// The axis of symmetry, if there is one, is innermost.
static void arrange(pn_call *c, waveform *s, bool is_symmetric) {
    const pn_tensor *self = &c->args[0].tensor;
    int *order = s->order, groups[PN_MAX_RANK];
    for (int axis = 0; axis < self->rank; axis++) {
        int group = groups[axis] = (int)(s->axes >> axis & 1) + (is_symmetric && axis == s->last);
        int place = axis;
        for (; place > 0; place--) {
            int outer = order[place - 1];
            if (groups[outer] != group ? groups[outer] < group
                                       : self->strides[outer] >= self->strides[axis])
                break;
            order[place] = outer;
        }
        order[place] = axis;
    }
    if (c->destination) pn_format_order(PN_CONTIGUOUS, self->rank, order); // if it is resized
    unsigned axes = 0;
    for (int place = 0; place < self->rank; place++)
        axes |= (s->axes >> order[place] & 1) << place;
    s->axes = axes;
    s->last = pn_place_in_order(order, s->last);
    s->z = (pn_complex){pn_permute(c->b, s->z.re, order), pn_permute(c->b, s->z.im, order)};
}

typedef enum signal_kinds { COMPLEX_TO_COMPLEX, REAL_TO_COMPLEX, COMPLEX_TO_REAL } signal_kinds;

// False after refusing.
static bool waveform_at(pn_call *c, signal_kinds kinds, bool is_forward, waveform *s) {
    const pn_arg *self = &c->args[0], *dims = &c->args[1];
    pn_dtype dtype = pn_dtype_of(self);
    *s = (waveform){c->b, is_forward ? PN_FORWARD : PN_INVERSE, pn_complex_of(c, self)};
    if (pn_is_complex(dtype) == (kinds == REAL_TO_COMPLEX) ||
        !(PN_ON_FLOATS >> pn_part_dtype(dtype) & 1) || s->z.re->rank == 0 || s->z.re->count == 0 ||
        dims->count == 0)
        pn_refuse(c->b, "there is no signal of a dtype to transform");
    s->axes = pn_axes_at(c, 1, s->z.re->rank);
    for (int64_t i = 0; i < dims->count && c->b->status == PN_OK; i++)
        if ((s->last = (int)dims->integers[i]) < 0) pn_refuse(c->b, "a dimension is negative");
    if (c->b->status == PN_OK) arrange(c, s, kinds != COMPLEX_TO_COMPLEX);
    return c->b->status == PN_OK;
}

static void transform_all_but_last(waveform *s) {
    for (int axis = 0; axis < PN_MAX_RANK; axis++)
        if (s->axes >> axis & 1 && axis != s->last)
            s->z = pn_fourier(s->b, s->direction, s->z, axis, s->z.re->sizes[axis]);
}

static void normalize(pn_call *c, waveform *s, int64_t last_size) {
    enum { NOT_AT_ALL, BY_ROOT, BY_COUNT };
    int64_t way = pn_integer_at(c, 2, NOT_AT_ALL);
    double count = (double)last_size;
    for (int axis = 0; axis < s->z.re->rank; axis++)
        if (s->axes >> axis & 1 && axis != s->last) count *= (double)s->z.re->sizes[axis];
    if (way < NOT_AT_ALL || way > BY_COUNT) pn_refuse(c->b, "no such normalization");
    if (way == NOT_AT_ALL) return;
    pn_value *factor = pn_literal(c->b, s->z.re, 1 / (way == BY_ROOT ? sqrt(count) : count));
    s->z = pn_complex_scale(c->b, s->z, factor);
}

static void return_real_part(pn_call *c, const waveform *s) {
    pn_return_in_order(c, pn_unpermute(s->b, s->z.re, s->order), s->order);
}

static void return_both_parts(pn_call *c, const waveform *s) {
    return_real_part(c, s);
    pn_return_imaginary(c, pn_unpermute(s->b, s->z.im, s->order));
}

// 0 to n - 1, along the signal's last axis.
static pn_value *frequencies(const waveform *s, int64_t n) {
    return pn_coordinates(s->b, n, (int)pn_greatest(s->z.re->rank - 1 - s->last, 0));
}

static void complex_to_complex(pn_call *c) {
    waveform s;
    if (!waveform_at(c, COMPLEX_TO_COMPLEX, pn_flag_at(c, 3), &s)) return;
    int64_t n = s.z.re->sizes[s.last];
    s.z = pn_fourier(s.b, s.direction, s.z, s.last, n); // first, while the parts still lie in pairs
    transform_all_but_last(&s);
    normalize(c, &s, n);
    return_both_parts(c, &s);
}

static void real_to_complex(pn_call *c) {
    pn_builder *b = c->b;
    waveform s;
    if (!waveform_at(c, REAL_TO_COMPLEX, true, &s)) return;
    int64_t n = s.z.re->sizes[s.last], kept = pn_flag_at(c, 3) ? n / 2 + 1 : n;
    s.z = pn_fourier(b, s.direction, s.z, s.last, kept);
    // A frequency that mirrors itself is exactly real, or rounding would pick the sign of its
    // phase.
    pn_value *doubled = pn_rem(b, pn_times(b, frequencies(&s, kept), 2), pn_position(b, n));
    s.z.im = pn_replace(b, s.z.im, pn_equals(b, doubled, 0), 0);
    transform_all_but_last(&s);
    normalize(c, &s, n);
    return_both_parts(c, &s);
}

static void complex_to_real(pn_call *c) {
    pn_builder *b = c->b;
    waveform s;
    if (!waveform_at(c, COMPLEX_TO_REAL, false, &s)) return;
    int64_t n = pn_integer_at(c, 3, 0);
    int64_t given = s.z.re->sizes[s.last];
    if (n < 1 || (given != n / 2 + 1 && given != n))
        pn_refuse(b, "the spectrum has the wrong length");
    transform_all_but_last(&s);
    pn_value *k = frequencies(&s, n), *mirror = pn_sub(b, pn_position(b, n), k);
    pn_value *sources = pn_flatten(b, pn_min(b, k, mirror));
    s.z =
        (pn_complex){pn_gather(b, s.z.re, s.last, sources), pn_gather(b, s.z.im, s.last, sources)};
    s.z.im = pn_select(b, pn_lt(b, mirror, k), pn_neg(b, s.z.im), s.z.im);
    s.z = pn_fourier(s.b, s.direction, s.z, s.last, n);
    normalize(c, &s, n);
    return_real_part(c, &s);
}

const pn_operator pn_fourier_operators[] = {
    {"_fft_c2c", complex_to_complex},
    {"_fft_r2c", real_to_complex},
    {"_fft_c2r", complex_to_real},
    {0},
};
