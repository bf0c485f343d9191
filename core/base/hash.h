// A fast hash for in-memory tables. Equal hashes prove nothing: compare the words.
#ifndef PN_BASE_HASH_H
#define PN_BASE_HASH_H

#include <stdint.h>

static inline uint64_t pn_hash_words(const int64_t *words, int64_t count) {
    uint64_t hash = (uint64_t)count;
    for (int64_t i = 0; i < count; i++)
        hash = ((hash << 23 | hash >> 41) ^ (uint64_t)words[i]) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

#endif
