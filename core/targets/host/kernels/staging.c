// Along an axis, element j of phase s is input position j * stride + s * dilation - padding, or
// zero. The copy is about the size of the padded input, and never larger than the patch matrix.
#include "targets/host/kernels/staging.h"

#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/host/pool.h"

pn_phases pn_phases_of(const pn_window_axis *axis) {
    int64_t divisor = axis->stride;
    for (int64_t other = axis->dilation; other != 0;) {
        int64_t remainder = divisor % other;
        divisor = other;
        other = remainder;
    }
    return (pn_phases){pn_least(axis->stride / divisor, axis->taps), axis->dilation / divisor};
}

pn_interval pn_steps_inside(const pn_window_axis *axis, int64_t origin, int64_t count) {
    int64_t first = origin < 0 ? (-origin - 1) / axis->stride + 1 : 0;
    int64_t end = origin < axis->input ? (axis->input - origin - 1) / axis->stride + 1 : 0;
    return (pn_interval){first, pn_greatest(pn_least(end, count) - first, 0)};
}

static bool lay_out(pn_staging *s) {
    int64_t phase_count = 1;
    s->phase_size = 1;
    for (int i = 0; i < PN_MAX_SPATIAL_RANK; i++) {
        const pn_window_axis *axis = &s->geometry->axes[i];
        pn_phases phases = pn_phases_of(axis);
        // Taps this far apart share no element, and the gaps between them are not worth storing.
        if (phases.shift >= axis->output) phases.count = axis->taps;
        int64_t reach;
        if (!pn_multiply((axis->taps - 1) / phases.count, phases.shift, &reach)) return false;
        s->phases[i] = phases;
        s->lengths[i] = axis->output + reach;
        phase_count *= phases.count;
        if (!pn_multiply(s->phase_size, s->lengths[i], &s->phase_size)) return false;
    }
    return pn_multiply(phase_count, s->phase_size, &s->channel_size);
}

static void locate_taps(const pn_staging *s, int64_t *offsets) {
    int64_t taps = pn_tap_count(s->geometry);
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t phase = 0, within = 0, later_taps = taps;
        for (int i = 0; i < PN_MAX_SPATIAL_RANK; i++) {
            later_taps /= s->geometry->axes[i].taps;
            int64_t t = tap / later_taps % s->geometry->axes[i].taps;
            phase = phase * s->phases[i].count + t % s->phases[i].count;
            within = within * s->lengths[i] + t / s->phases[i].count * s->phases[i].shift;
        }
        offsets[tap] = phase * s->phase_size + within;
    }
    for (int64_t k = taps; k < s->depth; k++)
        offsets[k] = offsets[k - taps] + s->channel_size;
}

pn_status pn_staging_create(const pn_geometry *g, void *input, pn_dtype dtype, pn_staging *s) {
    *s = (pn_staging){g, pn_row_major(input, dtype, pn_input_positions(g)), pn_math_dtype(dtype),
                      .depth = g->input_channels * pn_tap_count(g)};
    int64_t channels = g->images * g->groups * g->input_channels;
    if (!lay_out(s) ||
        !pn_multiply(channels * pn_dtype_size(s->dtype), s->channel_size, &s->bytes) ||
        s->bytes > INT64_MAX - PN_MAX_PANEL_BYTES)
        return pn_fail(PN_OUT_OF_MEMORY,
                       "out of memory: a convolution's padded input is too large");
    PN_TRY(pn_block_create(s->depth, sizeof(int64_t), &s->taps));
    locate_taps(s, s->taps->data);
    return PN_OK;
}

void pn_staging_release(pn_staging *s) {
    pn_block_release(s->taps);
    pn_block_release(s->data);
}

static void copy_phase(const pn_staging *s, pn_matrix staged, pn_interval channels, int64_t phase) {
    const pn_window_axis *axes = s->geometry->axes;
    int64_t counts[PN_MAX_SPATIAL_RANK], from_strides[PN_MAX_SPATIAL_RANK];
    int64_t from = 0, to = phase * s->phase_size, from_pitch = 1, to_pitch = 1;
    for (int i = PN_MAX_SPATIAL_RANK - 1; i >= 0; phase /= s->phases[i--].count) {
        int64_t origin = phase % s->phases[i].count * axes[i].dilation - axes[i].padding;
        pn_interval inside = pn_steps_inside(&axes[i], origin, s->lengths[i]);
        if (inside.count == 0) return;
        counts[i] = inside.count;
        from_strides[i] = inside.count > 1 ? axes[i].stride * from_pitch : 0;
        from += (origin + inside.first * axes[i].stride) * from_pitch;
        to += inside.first * to_pitch;
        from_pitch *= axes[i].input;
        to_pitch *= s->lengths[i];
    }
    const pn_pack_loops *packing = PN_ISA_SELECT(pn_pack_loops);
    for (int64_t channel = 0; channel < channels.count; channel++)
        for (int64_t z = 0; z < counts[0]; z++) {
            pn_matrix plane =
                pn_matrix_from(s->input, channels.first + channel, from + z * from_strides[0]);
            plane.row_stride = from_strides[1];
            plane.column_stride = from_strides[2];
            int64_t offset = to + z * s->lengths[1] * s->lengths[2];
            packing->copy(pn_matrix_from(staged, channel, offset).data, s->lengths[2], plane,
                          counts[1], counts[2]);
        }
}

void pn_staging_copy(const pn_staging *s, void *to, pn_interval channels) {
    enum { BYTES_AT_ONCE = 16 << 10 }; // what is zeroed stays in cache until it is filled
    int64_t bytes = s->channel_size * pn_dtype_size(s->dtype);
    int64_t at_once = pn_divide_up(BYTES_AT_ONCE, bytes);
    for (int64_t done = 0; done < channels.count; done += at_once) {
        pn_interval some = {channels.first + done, pn_least(at_once, channels.count - done)};
        pn_matrix staged = pn_row_major((char *)to + done * bytes, s->dtype, s->channel_size);
        memset(staged.data, 0, (size_t)(some.count * bytes));
        for (int64_t phase = 0; phase < s->channel_size / s->phase_size; phase++)
            copy_phase(s, staged, some, phase);
    }
}

typedef struct filling {
    const pn_staging *staging;
    pn_cuts cuts;
} filling;

static void fill_part(void *context, int64_t index, void *scratch) {
    const filling *f = context;
    const pn_staging *s = f->staging;
    pn_interval channels = pn_cuts_part(&f->cuts, index).batch;
    int64_t offset = channels.first * s->channel_size * pn_dtype_size(s->dtype);
    pn_staging_copy(s, (char *)s->data->data + offset, channels);
}

pn_status pn_staging_fill(pn_staging *s) {
    const pn_geometry *g = s->geometry;
    PN_TRY(pn_block_create(s->bytes + PN_MAX_PANEL_BYTES, 1, &s->data));
    memset((char *)s->data->data + s->bytes, 0, PN_MAX_PANEL_BYTES);
    filling f = {s};
    int64_t channels = g->images * g->groups * g->input_channels;
    return pn_parallel_for(pn_cuts_for_copies(&f.cuts, channels, s->channel_size), 0, fill_part,
                           &f);
}

static int64_t line_offset(const pn_staging *s, int64_t line) {
    const pn_geometry *g = s->geometry;
    int64_t y = line % g->axes[1].output, plane = line / g->axes[1].output;
    int64_t z = plane % g->axes[0].output, image = plane / g->axes[0].output;
    return image * g->groups * g->input_channels * s->channel_size +
           (z * s->lengths[1] + y) * s->lengths[2];
}

void pn_staging_locate(const pn_staging *s, int64_t first, int64_t count, int64_t *positions) {
    int64_t width = s->geometry->axes[2].output;
    for (int64_t line = first / width, x = first % width; count > 0; line++, x = 0)
        for (int64_t offset = line_offset(s, line); x < width && count > 0; x++, count--)
            *positions++ = offset + x;
}

void pn_staging_locate_lines(const pn_staging *s, int64_t first, int64_t count,
                             int64_t *positions) {
    int64_t height = s->geometry->axes[1].output;
    for (int64_t plane = first / height, y = first % height; count > 0; plane++, y = 0)
        for (int64_t offset = line_offset(s, plane * height); y < height && count > 0; y++, count--)
            *positions++ = offset + y * s->lengths[2];
}

const void *pn_staging_group(const pn_staging *s, int64_t group) {
    int64_t offset = group * s->geometry->input_channels * s->channel_size;
    return (const char *)s->data->data + offset * pn_dtype_size(s->dtype);
}
