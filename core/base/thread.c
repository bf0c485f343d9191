// A new thread inherits its creator's signal mask.
#include "base/thread.h"

#include <signal.h>

#include "base/status.h"

pn_status pn_thread_start(pthread_t *thread, void *(*work)(void *), void *context) {
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    int error = pthread_create(thread, NULL, work, context);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return error ? pn_fail(PN_FAILED, "the system would not start another thread") : PN_OK;
}
