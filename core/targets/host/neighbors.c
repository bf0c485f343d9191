// Each rank has two slots, and uses them in turn. So one meeting for each step is enough: whoever
// writes a slot again knows that all have read it.
#include "targets/host/neighbors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"
#include "targets/host/isa.h"

enum { YIELDS = 200, NAP_NANOSECONDS = 50 * 1000 * 1000 };

typedef struct locker {
    alignas(PN_CACHE_LINE) char slots[2][PN_SLOT_BYTES];
    uint64_t purposes[2];
    pid_t process;
    atomic_bool has_left;
} locker;

typedef struct pn_meeting_place {
    atomic_uint arrivals, sleepers; // the first counts on through all meetings
    atomic_bool is_abandoned;
    locker lockers[];
} meeting_place;

static size_t bytes_for(int size) { return sizeof(meeting_place) + (size_t)size * sizeof(locker); }

// A rank locks one byte of the file. The system unlocks it if the rank dies, and no child gets it.
static struct flock lock_of(int rank) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

// The pages are taken now, since a full file system would otherwise kill the process at a write.
static int map_file(pn_neighbors *n) {
    struct flock lock = lock_of(n->rank);
    if (n->file < 0 || fcntl(n->file, F_SETLK, &lock) != 0) return errno;
    int error = posix_fallocate(n->file, 0, (off_t)bytes_for(n->size));
    if (error) return error;
    void *place = mmap(NULL, bytes_for(n->size), PROT_READ | PROT_WRITE, MAP_SHARED, n->file, 0);
    if (place == MAP_FAILED) return errno; // NOLINT(performance-no-int-to-ptr)
    n->place = place;
    n->place->lockers[n->rank].process = getpid();
    return 0;
}

pn_status pn_neighbors_open(const char *path, int rank, int size, pn_neighbors **neighbors) {
    pn_neighbors *n = malloc(sizeof *n);
    if (!n) return pn_out_of_memory();
    *n = (pn_neighbors){rank, size, open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW)};
    int error = map_file(n);
    if (error) pn_neighbors_close(n);
    if (error) return pn_fail(PN_FAILED, "the ranks cannot share memory: %s", strerror(error));
    *neighbors = n;
    return PN_OK;
}

void pn_neighbors_close(pn_neighbors *n) {
    if (!n) return;
    if (n->place) {
        locker *own = &n->place->lockers[n->rank];
        if (own->process == getpid()) own->has_left = true; // and this is no forked child
        munmap(n->place, bytes_for(n->size));
    }
    if (n->file >= 0) close(n->file);
    free(n);
}

static void wake_all(meeting_place *place) {
    syscall(SYS_futex, &place->arrivals, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void pn_neighbors_abandon(pn_neighbors *n) {
    n->place->is_abandoned = true;
    wake_all(n->place);
}

char *pn_neighbors_own_slot(const pn_neighbors *n) {
    return n->place->lockers[n->rank].slots[(n->step + 1) % 2];
}

const char *pn_neighbors_slot(const pn_neighbors *n, int rank) {
    return n->place->lockers[rank].slots[n->step % 2];
}

static bool is_gone(const pn_neighbors *n, int rank) {
    const locker *other = &n->place->lockers[rank];
    struct flock lock = lock_of(rank);
    if (other->has_left || other->process == getpid()) return other->has_left;
    return fcntl(n->file, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

static bool have_all_come(const pn_neighbors *n, uint32_t arrivals) {
    return arrivals - n->step * (uint32_t)n->size <= INT32_MAX;
}

static pn_status look_for_trouble(const pn_neighbors *n, int64_t start, int64_t timeout) {
    for (int rank = 0; rank < n->size; rank++)
        if (is_gone(n, rank)) return pn_fail(PN_FAILED, "rank %d has died or left", rank);
    if (n->place->is_abandoned) return pn_fail(PN_FAILED, "another rank has given it up");
    if (pn_now() - start < timeout) return PN_OK;
    return pn_fail(PN_FAILED, "Timed out after %.0fms of waiting for the other ranks",
                   (double)timeout / 1e6);
}

// Yielding costs little on a core of one's own, and lets a rank that shares this one go on.
static pn_status await_the_others(const pn_neighbors *n, int64_t timeout) {
    meeting_place *place = n->place;
    for (int i = 0; i < YIELDS && !have_all_come(n, place->arrivals); i++)
        sched_yield();
    int64_t start = pn_now();
    pn_status status = PN_OK;
    for (uint32_t seen; !have_all_come(n, seen = place->arrivals);) {
        PN_TRY(status); // only now, since a rank may well leave once it has come
        place->sleepers++;
        struct timespec nap = {0, NAP_NANOSECONDS};
        bool is_long = syscall(SYS_futex, &place->arrivals, FUTEX_WAIT, seen, &nap, NULL, 0) != 0 &&
                       errno != EAGAIN;
        place->sleepers--;
        if (is_long || place->is_abandoned) status = look_for_trouble(n, start, timeout);
    }
    return PN_OK;
}

static pn_status meet(pn_neighbors *n, uint64_t purpose, int64_t timeout) {
    meeting_place *place = n->place;
    if (place->is_abandoned) return look_for_trouble(n, 0, 0);
    uint32_t turn = ++n->step % 2;
    place->lockers[n->rank].purposes[turn] = purpose;
    if (have_all_come(n, ++place->arrivals) && place->sleepers > 0) wake_all(place);
    PN_TRY(await_the_others(n, timeout));
    for (int rank = 0; rank < n->size; rank++)
        if (place->lockers[rank].purposes[turn] != purpose)
            return pn_fail(PN_FAILED,
                           "rank %d called a different collective, or gave another size, "
                           "dtype or operator",
                           rank);
    return PN_OK;
}

pn_status pn_neighbors_meet(pn_neighbors *n, uint64_t purpose, int64_t timeout_nanoseconds) {
    pn_status status = meet(n, purpose, timeout_nanoseconds);
    if (status != PN_OK) pn_neighbors_abandon(n);
    return status;
}
