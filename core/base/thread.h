// Starting the core's own threads.
#ifndef PN_BASE_THREAD_H
#define PN_BASE_THREAD_H

#include <pthread.h>

#include "ponte/types.h"

// The thread takes no signals, which leaves Ctrl-C and the like to the program's own threads.
pn_status pn_thread_start(pthread_t *thread, void *(*work)(void *), void *context);

#endif
