// PN_GCD. Each pair takes its own number of steps, so vectors would wait for their slowest lane.
#include "base/integer.h"
#include "targets/host/kernels/kernels.h"
#include "targets/host/pool.h"

enum { TASK_PAIRS = 2048 };

static void divide_pairs(void *context, int64_t task, void *scratch) {
    const pn_launch *launch = context;
    const int64_t *x = launch->operands[0].data, *y = launch->operands[1].data;
    int64_t *out = launch->results->data;
    int64_t count = pn_product(launch->results->sizes, launch->results->rank);
    for (int64_t i = task * TASK_PAIRS; i < pn_least((task + 1) * TASK_PAIRS, count); i++) {
        int64_t divisor = x[i], dividend = y[i];
        while (divisor != 0) {
            int64_t rest = divisor == -1 ? 0 : dividend % divisor; // the least int64 would trap
            dividend = divisor;
            divisor = rest;
        }
        out[i] = dividend;
    }
}

pn_status pn_host_gcd(const pn_launch *launch) {
    int64_t count = pn_product(launch->results->sizes, launch->results->rank);
    return pn_parallel_for(pn_divide_up(count, TASK_PAIRS), 0, divide_pairs, (void *)launch);
}
