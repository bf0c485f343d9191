// An entry is one file, named by the hash of its key: a header, the whole key, then the payload. It
// is written under another name and renamed, so readers see all of it or none, and need no lock.
// Entries are code, so a folder that another user could write to is not used.
#include "targets/pjrt/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/hash.h"
#include "base/list.h"
#include "base/status.h"

enum { NAME_BYTES = 80, ABANDONED_SECONDS = 3600 };
static const char entry_suffix[] = ".ponte", partial_suffix[] = ".ponte-partial";

typedef struct header {
    char magic[8]; // its last character is the version of this format
    int64_t key_length, payload_length;
    uint64_t checksum;
} header;

static header header_for(const pn_text *key, const pn_text *payload) {
    return (header){{'P', 'O', 'N', 'T', 'E', 'X', 'E', '1'},
                    key->length,
                    payload->length,
                    pn_hash_bytes(payload->data, payload->length)};
}

static void name_for(const pn_text *key, char *name) {
    (void)snprintf(name, NAME_BYTES, "%016" PRIx64 "%s", pn_hash_bytes(key->data, key->length),
                   entry_suffix);
}

static bool is_private(int descriptor, struct stat *status) {
    return fstat(descriptor, status) == 0 && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

// Negative, with errno set, if the folder cannot be used.
static int open_folder(const pn_disk_cache *cache) {
    errno = ENOENT;
    int folder = cache->folder ? open(cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat status;
    if (folder < 0 || is_private(folder, &status)) return folder;
    close(folder);
    errno = EPERM;
    return -1;
}

static bool read_text(FILE *file, int64_t length, pn_text *text) {
    char *data = malloc((size_t)length + 1);
    *text = (pn_text){data, length, length + 1};
    return data && fread(data, 1, (size_t)length, file) == (size_t)length;
}

static bool read_entry(FILE *file, const pn_text *key, pn_text *payload) {
    struct stat status;
    header found;
    if (!is_private(fileno(file), &status) || !S_ISREG(status.st_mode) ||
        fread(&found, sizeof found, 1, file) != 1)
        return false;
    // The lengths come from the file's size, so a damaged header cannot ask for absurd memory.
    int64_t payload_length = status.st_size - (int64_t)sizeof found - key->length;
    pn_text found_key = {0};
    bool is_hit = payload_length >= 0 && read_text(file, key->length, &found_key) &&
                  memcmp(found_key.data, key->data, (size_t)key->length) == 0 &&
                  read_text(file, payload_length, payload);
    pn_text_free(&found_key);
    if (!is_hit) return false;
    header expected = header_for(key, payload);
    return memcmp(&found, &expected, sizeof found) == 0;
}

static FILE *open_file(int folder, const char *name, int flags, const char *mode) {
    int descriptor = openat(folder, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (!file && descriptor >= 0) close(descriptor);
    return file;
}

bool pn_disk_cache_load(const pn_disk_cache *cache, const pn_text *key, pn_text *payload) {
    char name[NAME_BYTES];
    name_for(key, name);
    int folder = open_folder(cache);
    if (folder < 0) return false;
    FILE *file = open_file(folder, name, O_RDONLY, "rb");
    close(folder);
    if (!file) return false;
    bool is_hit = read_entry(file, key, payload);
    if (is_hit) (void)futimens(fileno(file), NULL); // marks it as recently used
    (void)fclose(file);
    return is_hit;
}

static void write_entry(int folder, const pn_text *key, const pn_text *payload) {
    static atomic_uint written;
    char name[NAME_BYTES], partial[NAME_BYTES];
    name_for(key, name);
    (void)snprintf(partial, sizeof partial, "%.16s-%ld-%u%s", name, (long)getpid(), written++,
                   partial_suffix);
    FILE *file = open_file(folder, partial, O_WRONLY | O_CREAT | O_EXCL, "wb");
    if (!file) return;
    header head = header_for(key, payload);
    bool is_whole = fwrite(&head, sizeof head, 1, file) == 1 &&
                    fwrite(key->data, (size_t)key->length, 1, file) == 1 &&
                    fwrite(payload->data, (size_t)payload->length, 1, file) == 1;
    if (fclose(file) != 0 || !is_whole || renameat(folder, partial, folder, name) != 0)
        (void)unlinkat(folder, partial, 0);
}

void pn_disk_cache_store(pn_disk_cache *cache, const pn_text *key, const pn_text *payload) {
    int64_t bytes = (int64_t)sizeof(header) + key->length + payload->length;
    int64_t margin = cache->limit_bytes / 8;
    if (!cache->folder || bytes > cache->limit_bytes - margin) return;
    (void)pn_make_folders(cache->folder, 0700);
    int folder = open_folder(cache);
    if (folder < 0) return;
    write_entry(folder, key, payload);
    close(folder);
    if (atomic_fetch_sub(&cache->allowance, bytes) >= bytes) return;
    cache->allowance = margin;
    (void)pn_disk_cache_trim(cache, cache->limit_bytes - margin, &(pn_cache_usage){0});
}

bool pn_disk_cache_has(const pn_disk_cache *cache, const pn_text *key) {
    char name[NAME_BYTES];
    name_for(key, name);
    int folder = open_folder(cache);
    bool has = folder >= 0 && faccessat(folder, name, F_OK, 0) == 0;
    if (folder >= 0) close(folder);
    return has;
}

// Its file is named as a partial entry is, so that one which a killed process left is deleted too.
pn_disk_claim pn_disk_cache_claim(const pn_disk_cache *cache, const pn_text *key, int cohort) {
    pn_disk_claim claim = {-1, -1};
    if (!cache->folder || cohort < 0) return claim;
    (void)pn_make_folders(cache->folder, 0700);
    (void)snprintf(claim.name, sizeof claim.name, "%016" PRIx64 "-claim-%d%s",
                   pn_hash_bytes(key->data, key->length), cohort, partial_suffix);
    claim.folder = open_folder(cache);
    if (claim.folder >= 0)
        claim.file =
            openat(claim.folder, claim.name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (claim.file >= 0) (void)flock(claim.file, LOCK_EX);
    return claim;
}

// Closing alone would not unlock, if a forked child has the descriptor too.
void pn_disk_cache_unclaim(pn_disk_claim *claim) {
    if (claim->file >= 0) {
        (void)unlinkat(claim->folder, claim->name, 0);
        (void)flock(claim->file, LOCK_UN);
        close(claim->file);
    }
    if (claim->folder >= 0) close(claim->folder);
    claim->folder = claim->file = -1;
}

typedef struct entry {
    struct timespec used;
    int64_t bytes;
    char name[NAME_BYTES];
} entry;
typedef PN_LIST(entry) entry_list;

// Only files that are named as this code names them are ever deleted.
static bool is_named(const char *name, const char *suffix) {
    size_t length = strlen(name);
    return length < NAME_BYTES && strspn(name, "0123456789abcdef") == 16 &&
           length > strlen(suffix) && strcmp(name + length - strlen(suffix), suffix) == 0;
}

static pn_status list_entries(DIR *folder, int descriptor, entry_list *entries) {
    for (struct dirent *file; (file = readdir(folder));) {
        struct stat status;
        if (fstatat(descriptor, file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
        if (is_named(file->d_name, partial_suffix) &&
            status.st_mtime < time(NULL) - ABANDONED_SECONDS)
            (void)unlinkat(descriptor, file->d_name, 0);
        if (!is_named(file->d_name, entry_suffix)) continue;
        PN_TRY(pn_list_reserve(entries, 1));
        entry *e = &entries->items[entries->count++];
        *e = (entry){status.st_mtim, status.st_size};
        memcpy(e->name, file->d_name, strlen(file->d_name));
    }
    return PN_OK;
}

static int newest_first(const void *a, const void *b) {
    struct timespec x = ((const entry *)a)->used, y = ((const entry *)b)->used;
    if (x.tv_sec != y.tv_sec) return x.tv_sec < y.tv_sec ? 1 : -1;
    return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

static pn_status unusable(void) {
    return pn_fail(PN_FAILED, "the cache folder cannot be used: %s",
                   errno == EPERM ? "it is not private to this user" : strerror(errno));
}

pn_status pn_disk_cache_trim(const pn_disk_cache *cache, int64_t limit_bytes,
                             pn_cache_usage *usage) {
    usage->entries = usage->bytes = 0;
    int descriptor = open_folder(cache);
    if (descriptor < 0) return errno == ENOENT ? PN_OK : unusable();
    DIR *folder = fdopendir(descriptor);
    if (!folder) {
        close(descriptor);
        return pn_out_of_memory();
    }
    entry_list entries = {0};
    pn_status status = list_entries(folder, descriptor, &entries);
    if (entries.count > 0) qsort(entries.items, (size_t)entries.count, sizeof(entry), newest_first);
    for (int64_t i = 0, total = 0; i < entries.count; i++) {
        const entry *e = &entries.items[i];
        if ((total += e->bytes) < limit_bytes) {
            usage->entries++;
            usage->bytes = total;
        } else if (unlinkat(descriptor, e->name, 0) != 0 && errno != ENOENT) {
            status = unusable();
        }
    }
    free(entries.items);
    closedir(folder);
    return status;
}
