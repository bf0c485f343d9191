#include "targets/pjrt/key_value.h"

#include <stdlib.h>
#include <string.h>

static pjrt_error *fail(pjrt_error_maker *const *make, int code, const char *message) {
    return (*make)(code, message, strlen(message));
}

static void free_value(char *value) { free(value); }

static pjrt_error *fetch(const char *key, size_t key_length, int milliseconds, int code_if_absent,
                         pjrt_store_answer *answer) {
    const pn_key_value_store *store = answer->store;
    const char *failure = store->get(store->context, key, key_length, milliseconds, &answer->value,
                                     &answer->value_length);
    if (failure) return fail(answer->make_error, PJRT_UNAVAILABLE, failure);
    if (!answer->value) return fail(answer->make_error, code_if_absent, "no rank has set the key");
    answer->release = free_value;
    return NULL;
}

static pjrt_error *get(pjrt_store_get *call) {
    return fetch(call->key, call->key_length, call->milliseconds, PJRT_DEADLINE_EXCEEDED,
                 &call->answer);
}

static pjrt_error *try_get(pjrt_store_try_get *call) {
    return fetch(call->key, call->key_length, 0, PJRT_NOT_FOUND, &call->answer);
}

static pjrt_error *put(pjrt_store_put *call) {
    const pn_key_value_store *store = call->store;
    const char *failure =
        store->put(store->context, call->key, call->key_length, call->value, call->value_length);
    return failure ? fail(call->make_error, PJRT_UNAVAILABLE, failure) : NULL;
}

void pn_offer_store(pjrt_client_create *call, const pn_key_value_store *store) {
    call->get = get;
    call->try_get = try_get;
    call->put = put;
    call->get_store = call->try_get_store = call->put_store = store;
}
