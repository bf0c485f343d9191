// The thread pool, behind both pool.h and queue.h. The first worker, or a thread that waits, drives
// the next job; whoever else is free helps with the loop that the driver has opened. Each worker
// has a seat, and a loop calls only as many seats as it has tasks. A thread with nothing to do
// spins briefly, since the next loop is usually microseconds away, and then sleeps.
#include "targets/host/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/status.h"
#include "base/thread.h"
#include "targets/host/isa.h"
#include "targets/host/queue.h"

enum { SPIN_NANOSECONDS = 200 * 1000, SPINS_BETWEEN_YIELDS = 256 };

enum { MOST_SHARES = 64, LAST_DRIVING_SEAT = 1 };
// How long a thread works on a job when it was not asked to wait for one.
enum { TURN_NANOSECONDS = 100 * 1000 * 1000 };

// A thread starts on the same share of every loop, so what it wrote in one is in its own cache for
// the next. Then it helps with the other shares.
typedef struct share {
    _Alignas(PN_CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} share;

typedef struct loop {
    pn_task *task;
    void *context;
    int64_t scratch_bytes;
    int share_count;
    share *shares;
} loop;

// Where a worker sleeps. The threads that wait for a job share one.
typedef struct bed {
    _Alignas(PN_CACHE_LINE) pthread_cond_t called;
    atomic_int sleepers;
} bed;

typedef struct worker {
    bed bed;
    pthread_t thread;
} worker;

// Never freed, since a thread may be waking one while the pool is resized.
static worker workers[PN_MAX_THREADS - 1];

// Each group is written at its own times, and so has a cache line of its own.
static struct { // NOLINT(clang-analyzer-optin.performance.Padding)
    int beds_made;
    atomic_int worker_count;
    atomic_bool is_stopping;

    _Alignas(PN_CACHE_LINE) pthread_mutex_t lock; // guards the queue, and going to sleep
    pn_job *first, *last;
    atomic_bool is_driven;
    atomic_int waiters;
    _Atomic pn_ticket submitted, finished;
    _Atomic pn_ticket unannounced; // the last job that woke no worker

    // What idle threads spin on.
    _Alignas(PN_CACHE_LINE) _Atomic uint64_t changes; // counts whatever could end an idle spell
    _Atomic(loop *) open_loop;
    atomic_int open_seats; // the last seat that it calls

    _Alignas(PN_CACHE_LINE) atomic_int helpers; // threads that may be looking at the open loop
    bed waiters_bed;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .waiters_bed = {PTHREAD_COND_INITIALIZER}};

static pthread_key_t scratch_key;
static bool has_scratch_key;
static _Thread_local int64_t scratch_capacity;
static _Thread_local int seat; // zero, unless the thread is a worker

static void create_scratch_key(void) {
    has_scratch_key = pthread_key_create(&scratch_key, free) == 0;
}

static void *thread_scratch(int64_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_scratch_key);
    if (!has_scratch_key) return NULL;
    void *scratch = pthread_getspecific(scratch_key);
    if (scratch && bytes <= scratch_capacity) return scratch;
    bytes = pn_round_up(pn_greatest(bytes, 1), PN_CACHE_LINE);
    void *larger = aligned_alloc(PN_CACHE_LINE, (size_t)bytes);
    if (!larger || pthread_setspecific(scratch_key, larger) != 0) {
        free(larger);
        return NULL;
    }
    free(scratch);
    scratch_capacity = bytes;
    return larger;
}

static void relax(int spins) {
    if (spins % SPINS_BETWEEN_YIELDS == 0) sched_yield(); // there may be more threads than cores
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bed *bed_of(int number) { return number ? &workers[number - 1].bed : &pool.waiters_bed; }

static void wake(int first_seat, int last_seat) {
    for (int number = first_seat; number <= pn_least(last_seat, pool.worker_count); number++) {
        if (bed_of(number)->sleepers == 0) continue;
        pthread_mutex_lock(&pool.lock);
        pthread_mutex_unlock(&pool.lock); // the sleeper is now waiting, or will see the change
        pthread_cond_broadcast(&bed_of(number)->called);
    }
}

static void announce_change(void) {
    pool.changes++;
    wake(0, LAST_DRIVING_SEAT);
}

// A system call for each sleeper would delay the driver, so each helper wakes two more.
static void wake_helpers_after(int number) {
    wake(2 * number, (int)pn_least(2 * number + 1, pool.open_seats));
}

static bool is_called(uint64_t seen) {
    return pool.changes != seen &&
           (seat <= LAST_DRIVING_SEAT || seat <= pool.open_seats || pool.is_stopping);
}

static void await_change(uint64_t seen, int64_t deadline) {
    int64_t bedtime = pn_now() + SPIN_NANOSECONDS;
    for (int spins = 1; spins % 64 != 0 || pn_now() < bedtime; spins++) {
        if (is_called(seen)) return;
        relax(spins);
    }
    bed *own = bed_of(seat);
    pthread_mutex_lock(&pool.lock);
    own->sleepers++;
    // One that is woken too late for a loop still gets up, to be ready for the next.
    if (!is_called(seen) && deadline == PN_NO_DEADLINE) {
        pthread_cond_wait(&own->called,
                          &pool.lock); // NOLINT(bugprone-spuriously-wake-up-functions)
    } else if (!is_called(seen)) {
        struct timespec until = pn_calendar_time(deadline);
        (void)pthread_cond_timedwait(&own->called, &pool.lock, &until);
    }
    own->sleepers--;
    pthread_mutex_unlock(&pool.lock);
}

static void run_tasks(loop *shared, void *scratch) {
    for (int turn = 0; turn < shared->share_count; turn++) {
        share *s = &shared->shares[(seat + turn) % shared->share_count];
        while (s->next < s->end) { // looking first spares a finished share's cache line
            int64_t i = s->next++;
            if (i < s->end) shared->task(shared->context, i, scratch);
        }
    }
}

static void help_with_open_loop(void) {
    if (!pool.open_loop || seat > pool.open_seats) return;
    if (seat > LAST_DRIVING_SEAT) wake_helpers_after(seat);
    pool.helpers++;
    loop *shared = pool.open_loop;
    void *scratch = shared ? thread_scratch(shared->scratch_bytes) : NULL;
    if (scratch) run_tasks(shared, scratch);
    pool.helpers--;
}

pn_status pn_parallel_for(int64_t count, int64_t scratch_bytes, pn_task *task, void *context) {
    void *scratch = thread_scratch(scratch_bytes);
    if (!scratch) return pn_fail(PN_OUT_OF_MEMORY, "out of memory for a thread's scratch space");
    if (count <= 1 || pool.worker_count == 0) {
        for (int64_t i = 0; i < count; i++)
            task(context, i, scratch);
        return PN_OK;
    }
    share shares[MOST_SHARES];
    int share_count = (int)pn_least(pn_least(pn_pool_threads(), MOST_SHARES), count);
    for (int i = 0; i < share_count; i++) {
        atomic_init(&shares[i].next, count * i / share_count);
        shares[i].end = count * (i + 1) / share_count;
    }
    loop shared = {task, context, scratch_bytes, share_count, shares};
    pool.open_seats = (int)pn_least(count, pool.worker_count); // seat 0 may be busy elsewhere
    pool.open_loop = &shared;
    announce_change();
    wake_helpers_after(LAST_DRIVING_SEAT);
    run_tasks(&shared, scratch);
    pool.open_loop = NULL;
    pool.open_seats = 0;
    for (int spins = 1; pool.helpers > 0; spins++)
        relax(spins);
    return PN_OK;
}

// The caller has set `is_driven`.
static void drive(pn_job *job, int64_t deadline) {
    bool has_finished = job->run(job, deadline);
    pthread_mutex_lock(&pool.lock);
    if (!has_finished) {
        job->next = pool.first;
        pool.last = pool.first ? pool.last : job;
        pool.first = job;
    }
    pool.is_driven = false;
    pool.finished += has_finished;
    pthread_mutex_unlock(&pool.lock);
}

// NULL if there is no job, or if another thread is driving one.
static pn_job *claim_job(void) {
    if (pool.is_driven || pool.finished == pool.submitted) return NULL;
    pthread_mutex_lock(&pool.lock);
    pn_job *job = pool.is_driven ? NULL : pool.first;
    if (job) {
        pool.first = job->next;
        pool.is_driven = true;
    }
    pthread_mutex_unlock(&pool.lock);
    return job;
}

static void take_a_turn(uint64_t seen, int64_t deadline) {
    help_with_open_loop();
    pn_job *job = seat <= LAST_DRIVING_SEAT ? claim_job() : NULL;
    if (job) {
        drive(job, deadline);
        announce_change();
    } else {
        await_change(seen, deadline);
    }
}

bool pn_queue_wait_until(pn_ticket ticket, int64_t deadline) {
    if (pool.finished >= ticket) return true;
    pool.waiters++;
    for (uint64_t seen = pool.changes; pool.finished < ticket && !pn_is_past(deadline);
         seen = pool.changes)
        take_a_turn(seen, deadline);
    pool.waiters--;
    return pool.finished >= ticket;
}

static void *work(void *own) {
    seat = (int)((worker *)own - workers) + 1;
    for (uint64_t seen = pool.changes; !pool.is_stopping; seen = pool.changes)
        take_a_turn(seen, PN_NO_DEADLINE);
    return NULL;
}

pn_ticket pn_queue_submit(pn_job *job) {
    pthread_mutex_lock(&pool.lock);
    pn_ticket ticket = ++pool.submitted;
    bool stays_here = (job->is_brief || pool.worker_count == 0) && pool.finished + 1 == ticket;
    if (stays_here) pool.unannounced = ticket;
    job->next = NULL;
    *(pool.first ? &pool.last->next : &pool.first) = job;
    pool.last = job;
    pthread_mutex_unlock(&pool.lock);
    if (!stays_here) announce_change();
    return ticket;
}

void pn_queue_work_here(void) {
    pn_job *job = pool.unannounced > pool.finished ? claim_job() : NULL;
    if (!job) return;
    drive(job, job->is_brief ? PN_NO_DEADLINE : pn_now() + TURN_NANOSECONDS);
    // Sleeping workers stay asleep unless someone else is affected.
    if (pool.waiters > 0 || pool.finished < pool.submitted) announce_change();
}

pn_ticket pn_queue_last_ticket(void) { return pool.submitted; }

pn_ticket pn_queue_last_finished(void) {
    // With no workers, nothing else would move a long job on for a caller that only polls.
    if (pool.worker_count == 0) pn_queue_wait_until(pool.submitted, pn_now() + TURN_NANOSECONDS);
    return pool.finished;
}

int pn_pool_threads(void) { return pool.worker_count + 1; }

static void stop_workers(void) {
    int count = pool.worker_count;
    pool.is_stopping = true;
    pool.changes++;
    wake(1, count);
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pool.worker_count = 0;
    pool.is_stopping = false;
}

pn_status pn_pool_resize(int threads) {
    stop_workers();
    if (threads > PN_MAX_THREADS)
        return pn_fail(PN_FAILED, "the host cannot use %d threads", threads);
    for (int i = 0; i < threads - 1; i++) {
        worker *w = &workers[i];
        if (i == pool.beds_made) pthread_cond_init(&workers[pool.beds_made++].bed.called, NULL);
        if (pn_thread_start(&w->thread, work, w) != PN_OK) {
            stop_workers();
            return pn_fail(PN_FAILED, "the system would not start %d threads", threads);
        }
        pool.worker_count++;
    }
    return PN_OK;
}
