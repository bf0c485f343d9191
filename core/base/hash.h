// A fast hash, for tables and for noticing damage. Equal hashes prove nothing: compare the keys.
#ifndef PN_BASE_HASH_H
#define PN_BASE_HASH_H

#include <stdint.h>
#include <string.h>

// Each step is a bijection of either argument, so changing any one word changes the result.
static inline uint64_t pn_hash_add(uint64_t hash, uint64_t word) {
    return ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15U;
}

static inline uint64_t pn_hash_bytes(const void *bytes, int64_t count) {
    uint64_t hash = (uint64_t)count, word;
    const char *next = bytes;
    for (; count >= 8; count -= 8, next += 8) {
        memcpy(&word, next, 8);
        hash = pn_hash_add(hash, word);
    }
    for (; count > 0; count--)
        hash = pn_hash_add(hash, (uint8_t)*next++);
    return hash ^ hash >> 32;
}

#endif
