// Mamba's selective scan. A tile takes some channels of one sequence through every time step, a
// channel in each lane, so the state never leaves the first-level cache.
#include <ponte/kernel.h>

enum { TILE_CHANNELS = 32, MOST_VECTORS = TILE_CHANNELS / PN_LANES, LOOK_AHEAD = 4 };

void selective_scan(const pn_tile *tile, pn_in u, pn_in delta, pn_in a, pn_in b, pn_in c,
                    pn_out y) {
    int64_t sequence = tile->index[0], first = tile->index[1] * TILE_CHANNELS;
    int64_t length = u.sizes[1], channels = u.sizes[2], states = a.sizes[1];
    pn_vector *decay = tile->scratch, *state = decay + MOST_VECTORS * states;
    for (int64_t v = 0, d = first; v < MOST_VECTORS && d < channels; v++, d += PN_LANES)
        for (int64_t n = 0; n < states; n++) {
            decay[v * states + n] = pn_load(pn_at(a, d, n), a.strides[0], channels - d);
            state[v * states + n] = pn_splat(0);
        }
    for (int64_t t = 0; t < length; t++)
        for (int64_t v = 0, d = first; v < MOST_VECTORS && d < channels; v++, d += PN_LANES) {
            // Time steps are too far apart for the processor to see them coming.
            int64_t soon = t + LOOK_AHEAD < length ? t + LOOK_AHEAD : t;
            __builtin_prefetch(pn_at(delta, sequence, soon, d));
            __builtin_prefetch(pn_at(u, sequence, soon, d));
            __builtin_prefetch(pn_at(y, sequence, soon, d));
            pn_vector step = pn_load(pn_at(delta, sequence, t, d), pn_step(delta), channels - d);
            pn_vector input = step * pn_load(pn_at(u, sequence, t, d), pn_step(u), channels - d);
            pn_vector output = pn_splat(0), *h = state + v * states;
            for (int64_t n = 0; n < states; n++) {
                pn_vector kept = pn_exp(step * decay[v * states + n]);
                h[n] = pn_fma(kept, h[n], input * pn_get(pn_at(b, sequence, t, n)));
                output = pn_fma(h[n], pn_splat(pn_get(pn_at(c, sequence, t, n))), output);
            }
            pn_store(pn_at(y, sequence, t, d), channels - d, output);
        }
}
