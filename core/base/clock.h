// Time, in nanoseconds of CLOCK_MONOTONIC.
#ifndef PN_BASE_CLOCK_H
#define PN_BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef struct pn_interval {
    int64_t start, end;
} pn_interval;

#define PN_NO_DEADLINE INT64_MAX

static inline int64_t pn_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline bool pn_is_past(int64_t deadline) {
    return deadline != PN_NO_DEADLINE && pn_now() >= deadline;
}

// For pthread_cond_timedwait, which goes by the calendar.
static inline struct timespec pn_calendar_time(int64_t deadline) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t then = now.tv_sec * 1000000000 + now.tv_nsec + (deadline - pn_now());
    return (struct timespec){then / 1000000000, then % 1000000000};
}

#endif
