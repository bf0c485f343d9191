// One thread launches the runs in order, each as soon as it has compiled, and seldom waits for the
// device. Whoever needs a result finishes the runs up to it.
#include "targets/pjrt/queue.h"

#include <time.h>

#include "base/integer.h"
#include "base/status.h"
#include "base/thread.h"
#include "ir/group.h"
#include "targets/pjrt/vote.h"

enum { NOTICE_SECONDS = 2, DOZE_NANOSECONDS = 1000000000 };

// Tells of a long compile once, however many short waits it spans.
static void note_wait(pn_run_queue *q, int64_t waited) {
    const int64_t notice = NOTICE_SECONDS * (int64_t)1000000000;
    int64_t before = atomic_fetch_add(&q->compile_wait, waited);
    if (q->notify && before < notice && before + waited >= notice)
        q->notify("compiling new graphs; they are cached for the next time");
}

// With the lock held. A chip waits for a dead rank for ever, and a plugin may do so inside the call
// that starts the program. So whoever waits keeps the time.
static void look_for_stall(pn_run_queue *q) {
    for (const pn_run *run = q->first; run && run != q->unlaunched && !q->stall; run = run->next) {
        if (run->is_done || !run->deadline || !pn_is_past(run->deadline)) continue;
        pn_fault *fault = pn_fault_create(pn_fail_for_lateness(&run->motion));
        pn_fault_ledger_add(&q->ledger, fault);
        q->stall = fault;
    }
}

// With the lock held.
static void doze(pn_run_queue *q, pthread_cond_t *signal, int64_t deadline) {
    struct timespec until = pn_calendar_time(pn_least(deadline, pn_now() + DOZE_NANOSECONDS));
    if (pthread_cond_timedwait(signal, &q->lock, &until) != 0) look_for_stall(q);
}

bool pn_run_queue_wait_for_launch(pn_run_queue *q, pn_ticket ticket, int64_t deadline) {
    if (q->launched >= ticket) return true;
    while (q->launched < ticket && !q->stall && !pn_is_past(deadline)) {
        int64_t start = pn_now();
        pthread_mutex_lock(&q->lock);
        if (q->launched < ticket) doze(q, &q->changed, deadline);
        pthread_mutex_unlock(&q->lock);
        if (q->is_compiling) note_wait(q, pn_now() - start);
    }
    if (q->launched < ticket) return q->stall;
    q->compile_wait = 0;
    return true;
}

// Waits until the device is done with the run after `finished`, or someone has finished that.
static bool await_done(pn_run_queue *q, pn_ticket finished, int64_t deadline) {
    pthread_mutex_lock(&q->lock);
    bool is_done;
    while (!(is_done = q->finished > finished || q->first->is_done) && !q->stall &&
           !pn_is_past(deadline))
        doze(q, &q->one_is_done, deadline);
    pthread_mutex_unlock(&q->lock);
    return is_done;
}

// The run stays first in the queue until it counts as finished.
static void finish_next(pn_run_queue *q, pn_ticket finished) {
    pthread_mutex_lock(&q->finishing);
    if (q->finished == finished) {
        pn_run *run = q->first;
        pn_run_finish(run, &q->ledger);
        pthread_mutex_lock(&q->lock);
        q->first = run->next;
        q->finished++;
        pthread_mutex_unlock(&q->lock);
        pn_run_free(run);
    }
    pthread_mutex_unlock(&q->finishing);
}

bool pn_run_queue_wait(pn_run_queue *q, pn_ticket ticket, int64_t deadline) {
    if (!pn_run_queue_wait_for_launch(q, ticket, deadline)) return false;
    if (q->launched < ticket) ticket = q->launched; // after a stall
    for (pn_ticket finished; (finished = q->finished) < ticket;) {
        if (!await_done(q, finished, deadline)) return q->stall;
        finish_next(q, finished);
    }
    return true;
}

static void finish_through(pn_run_queue *q, pn_ticket ticket) {
    pn_run_queue_wait(q, ticket, PN_NO_DEADLINE);
}

// The run's own event gives the error again.
static void note_done(pjrt_error *error, void *context) {
    pn_run *run = context;
    pn_run_queue *q = run->queue;
    pn_plugin_destroy_error(q->client->plugin, error);
    pthread_mutex_lock(&q->lock);
    run->is_done = true;
    pthread_cond_broadcast(&q->one_is_done);
    pthread_mutex_unlock(&q->lock);
}

static void note_failure(pn_run_queue *q, pn_fault *failure, pn_thread_id thread) {
    pn_fault_release(q->failure);
    q->failure = pn_fault_retain(failure);
    q->failed_thread = thread;
}

// An update in place must know whether its inputs have failed before it gives them away, and so
// must a collective.
static void learn_input_faults(pn_run_queue *q, pn_run *run) {
    const pn_graph *graph = run->executable->base.graph;
    bool gives_away = graph->has_updated_outputs || graph->has_collectives;
    if (q->failure && pn_fault_was_raised(q->failure)) note_failure(q, NULL, PN_ANY_THREAD);
    if (gives_away) finish_through(q, q->open);
    if (!pn_faults_exist() || !(gives_away || pn_run_lacks_an_input(run, q->finished))) return;
    finish_through(q, q->launched);
    pn_run_learn_input_faults(run);
    // Nothing waits for a launch that has succeeded before, so an optimizer's step may follow one
    // that failed. Even its decays, which do not depend on the gradient, must not happen.
    if (q->failure) pn_run_skip_updates(run, q->failed_thread, q->failure);
}

static void prepare(pn_run_queue *q, pn_run *run) {
    pn_executable *executable = run->executable;
    q->is_compiling = true;
    (void)pn_compiler_wait(q->compiler, executable);
    q->is_compiling = false;
    // What a plugin has been given cannot be called off, and a CPU gains little from having more.
    // It also runs programs side by side, and ends the process if a replica is long in coming.
    bool has_collectives = executable->base.graph->has_collectives;
    if (q->client->options.is_for_cpu)
        finish_through(q, has_collectives ? q->launched : q->last_long);
    learn_input_faults(q, run);
    if (executable->base.graph->has_first_checks || !executable->base.is_proven)
        q->open = q->launched + 1;
    if (executable->is_long || has_collectives) q->last_long = q->launched + 1;
}

static void *launch_runs(void *context) {
    pn_run_queue *q = context;
    for (;;) {
        pthread_mutex_lock(&q->lock);
        while (!q->unlaunched)
            pthread_cond_wait(&q->changed, &q->lock);
        pn_run *run = q->unlaunched;
        q->unlaunched = run->next;
        pthread_mutex_unlock(&q->lock);

        if (run->executable) prepare(q, run);
        if (run->copy) finish_through(q, run->source->ready);
        // A run is timed from outside, so it must have the device to itself.
        bool is_timed = run->time;
        if (is_timed) finish_through(q, q->launched);
        if (run->motion.collective.group && !q->stall) pn_run_vote(run);

        pthread_mutex_lock(&q->lock);
        q->is_launching = !q->is_stopped && !q->stall;
        pthread_mutex_unlock(&q->lock);
        if (!q->is_launching) return NULL;
        pn_run_launch(run);
        if (run->failure) note_failure(q, run->failure, run->failed_thread);
        if (!pn_client_on_ready(q->client, run->done, note_done, run)) note_done(NULL, run);

        pthread_mutex_lock(&q->lock);
        q->launched++;
        q->is_launching = false;
        pthread_cond_broadcast(&q->changed);
        pthread_mutex_unlock(&q->lock);
        if (is_timed) finish_through(q, q->launched);
    }
}

void pn_run_queue_stop(pn_run_queue *q) {
    pthread_mutex_lock(&q->lock);
    q->is_stopped = true;
    while (q->is_launching && !q->stall)
        doze(q, &q->changed, PN_NO_DEADLINE);
    pthread_mutex_unlock(&q->lock);
    pn_compiler_stop(q->compiler);
    finish_through(q, q->launched);
}

void pn_run_queue_open(pn_run_queue *q) {
    pthread_mutex_init(&q->ledger.lock, NULL);
    pthread_mutex_init(&q->lock, NULL);
    pthread_mutex_init(&q->finishing, NULL);
    pthread_cond_init(&q->changed, NULL);
    pthread_cond_init(&q->one_is_done, NULL);
}

pn_status pn_run_queue_start(pn_run_queue *q) {
    if (q->stall) return pn_fault_raise(q->stall);
    pthread_mutex_lock(&q->lock);
    pn_status status = q->has_launcher ? PN_OK : pn_thread_start(&(pthread_t){0}, launch_runs, q);
    q->has_launcher = status == PN_OK;
    pthread_mutex_unlock(&q->lock);
    return status;
}

pn_ticket pn_run_queue_add(pn_run_queue *q, pn_run *run) {
    run->queue = q;
    pthread_mutex_lock(&q->lock);
    pn_ticket ticket = ++q->submitted;
    for (int i = 0; run->executable && i < run->executable->base.graph->output_count; i++)
        run->outputs[i]->ready = ticket;
    if (run->copy) run->copy->ready = ticket;
    if (run->motion.collective.group) run->motion.collective.group->ticket = ticket;
    *(q->first ? &q->last->next : &q->first) = run;
    q->last = run;
    if (!q->unlaunched) q->unlaunched = run;
    pthread_cond_broadcast(&q->changed);
    pthread_mutex_unlock(&q->lock);
    return ticket;
}
