// Time, in nanoseconds of CLOCK_MONOTONIC.
#ifndef PN_BASE_CLOCK_H
#define PN_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

typedef struct pn_interval {
    int64_t start, end;
} pn_interval;

static inline int64_t pn_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif
