// Each rank puts an offer in the store: its address, its target and its chip. The first reads them
// all, and answers with everyone's addresses, or with the reason why the chips cannot be linked.
#include "targets/pjrt/rank.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/status.h"
#include "targets/pjrt/hardware.h"

// Every rank has been seen by the time that a store is given, so this is only for one that dies.
enum { PATIENCE_MILLISECONDS = 5 * 60 * 1000, MOST_AXES = 4, REFUSED = '!' };

bool pn_rank_has_own_chip(const pn_vendor *vendor, const pn_target_options *options) {
    bool may_join = vendor->ranks.by_options && options->collectives != PN_COLLECTIVES_STAGED;
    return options->job.size > 1 && (may_join || vendor->ranks.variables);
}

int pn_rank_device_count(const pn_target_options *options) {
    return (int)pn_greatest(options->device_count, options->job.local_rank + 1);
}

// Agreeing

// A rank's offer has its number for a key, and the answer has the job's size.
static pn_status put(const pn_key_value_store *store, int number, const pn_text *value) {
    char key[32];
    PN_TRY(value->status);
    size_t length = (size_t)snprintf(key, sizeof key, "seat/%d", number);
    const char *failure =
        store->put(store->context, key, length, value->data, (size_t)value->length);
    return failure ? pn_fail(PN_FAILED, "the ranks' store failed: %s", failure) : PN_OK;
}

static pn_status get(const pn_key_value_store *store, int number, int rank, pn_text *text) {
    char key[32], *value;
    size_t length = (size_t)snprintf(key, sizeof key, "seat/%d", number), bytes;
    const char *failure =
        store->get(store->context, key, length, PATIENCE_MILLISECONDS, &value, &bytes);
    if (failure) return pn_fail(PN_FAILED, "the ranks' store failed: %s", failure);
    if (!value) return pn_fail(PN_FAILED, "rank %d did not start its chip in time", rank);
    pn_put(text, "%.*s", (int)bytes, value);
    free(value);
    return text->status;
}

// An offer reads "host:port target chip".
static int address_length(const char *offer) { return (int)strcspn(offer, " "); }
static int host_length(const char *address) { return (int)strcspn(address, ":"); }

static bool are_on_one_host(const char *x, const char *y) {
    return strncmp(x, y, (size_t)host_length(x) + 1) == 0;
}

static void judge_offers(const pn_text *offers, int count, pn_text *answer) {
    bool is_one_host = true;
    for (int i = 1; i < count; i++) {
        const char *own = offers[i].data + address_length(offers[i].data);
        is_one_host &= are_on_one_host(offers[0].data, offers[i].data);
        for (int j = 0; j < i; j++) {
            const char *other = offers[j].data + address_length(offers[j].data);
            bool differ = strncmp(own, other, (size_t)address_length(own + 1) + 2) != 0;
            bool share = are_on_one_host(offers[i].data, offers[j].data) && strcmp(own, other) == 0;
            if (!differ && !share) continue;
            pn_put(answer, "%cranks %d and %d %s", REFUSED, j, i,
                   differ ? "have different targets" : "share one chip");
            return;
        }
    }
    for (int i = 0; i < count; i++) { // a machine may not know its own name
        const char *address = offers[i].data + (is_one_host ? host_length(offers[i].data) : 0);
        pn_put(answer, "%s%s%.*s", i ? "," : "", is_one_host ? "localhost" : "",
               address_length(address), address);
    }
}

static pn_status lead(const pn_key_value_store *store, int size, pn_text *answer) {
    pn_text *offers = calloc((size_t)size, sizeof *offers);
    pn_status status = offers ? PN_OK : pn_out_of_memory();
    for (int rank = 0; rank < size && status == PN_OK; rank++)
        status = get(store, rank, rank, &offers[rank]);
    if (status == PN_OK) judge_offers(offers, size, answer);
    for (int rank = 0; offers && rank < size; rank++)
        pn_text_free(&offers[rank]);
    free(offers);
    return status == PN_OK ? put(store, size, answer) : status;
}

static pn_status agree(const pn_vendor *vendor, const pn_target_options *options, const char *chip,
                       pn_text *answer) {
    const pn_key_value_store *store = options->store;
    pn_text offer = {0};
    pn_put(&offer, "%s %s %s", store->address, vendor->name, chip);
    pn_status status = put(store, options->job.rank, &offer);
    pn_text_free(&offer);
    PN_TRY(status);
    int size = options->job.size;
    return options->job.rank == 0 ? lead(store, size, answer) : get(store, size, 0, answer);
}

// The vendor's variables

typedef struct slice {
    int rank, size;
    const char *chip, *addresses;
    int axis_count;
    int64_t bounds[MOST_AXES];
} slice;

// Multiplies the slice's bounds by those of a text such as "2,2,1". False for any other text.
static bool scale_bounds(slice *s, const char *text) {
    for (int axis = 0; text && axis < MOST_AXES; axis++) {
        char *end;
        long bound = strtol(text, &end, 10);
        if (bound < 1 || bound > s->size) return false;
        s->bounds[axis] = bound * (axis < s->axis_count ? s->bounds[axis] : 1);
        s->axis_count = (int)pn_greatest(s->axis_count, axis + 1);
        if (*end != ',') return !*end;
        text = end + 1;
    }
    return false;
}

static bool fits(slice *s, const char *first, const char *second) {
    s->axis_count = 0;
    return scale_bounds(s, first) && scale_bounds(s, second) &&
           pn_product(s->bounds, s->axis_count) == s->size;
}

static pn_status find_bounds(const pn_vendor *vendor, const char *root, slice *s) {
    const char *const *names = vendor->ranks.bounds_variables;
    if (fits(s, getenv(names[0]), "1")) return PN_OK;
    int pci_device = pn_hardware_pci_device(&vendor->hardware, root);
    bool is_one_host = strncmp(s->addresses, "localhost:", strlen("localhost:")) == 0;
    for (const pn_slice_shape *shape = vendor->ranks.shapes; is_one_host && shape->bounds;
         shape++) {
        bool is_for_chip = !shape->pci_device || shape->pci_device == pci_device;
        if (is_for_chip && shape->devices == s->size && fits(s, shape->bounds, "1")) return PN_OK;
    }
    if (fits(s, getenv(names[1]), getenv(names[2]))) return PN_OK;
    return pn_fail(PN_BAD_SETTING,
                   "Ponte cannot tell how the chips of %d ranks are linked. Set %s to the slice's "
                   "chips along each axis, such as 4,4,1, or set PONTE_COLLECTIVES=staged",
                   s->size, names[0]);
}

static void put_value(pn_text *text, pn_rank_value value, const slice *s) {
    const char *own = s->addresses;
    switch (value) {
    case PN_OWN_CHIP: pn_put(text, "%s", s->chip); break;
    case PN_OWN_RANK: pn_put(text, "%d", s->rank); break;
    case PN_OWN_PORT:
        for (int i = 0; i < s->rank; i++)
            own += strcspn(own, ",") + 1;
        own += host_length(own) + 1;
        pn_put(text, "%.*s", (int)strcspn(own, ","), own);
        break;
    case PN_ALL_ADDRESSES: pn_put(text, "%s", s->addresses); break;
    case PN_FIRST_ADDRESS: pn_put(text, "%.*s", (int)strcspn(own, ","), own); break;
    case PN_CHIP_COUNTS:
    case PN_CHIP_BOUNDS:
    case PN_SLICE_BOUNDS:
        for (int i = 0; i < (value == PN_CHIP_COUNTS ? s->size : s->axis_count); i++)
            pn_put(text, "%s%d", i ? "," : "", value == PN_SLICE_BOUNDS ? (int)s->bounds[i] : 1);
        break;
    case PN_ONE: pn_put(text, "1"); break;
    }
}

static bool is_only_for_joining(pn_rank_value value) {
    return value == PN_OWN_PORT || value == PN_ALL_ADDRESSES || value == PN_FIRST_ADDRESS;
}

static pn_status set_variables(const pn_vendor *vendor, const char *root, slice *s) {
    if (vendor->ranks.shapes) PN_TRY(find_bounds(vendor, root, s));
    for (const pn_rank_variable *v = vendor->ranks.variables; v && v->name; v++) {
        if (s->size == 1 && is_only_for_joining(v->value)) continue;
        pn_text text = {0};
        put_value(&text, v->value, s);
        bool is_set = text.status == PN_OK && text.data &&
                      setenv(v->name, text.data, v->value != PN_FIRST_ADDRESS) == 0;
        pn_text_free(&text);
        if (!is_set) return pn_out_of_memory();
    }
    return PN_OK;
}

static pn_status take_seat(const pn_vendor *vendor, const pn_target_options *options,
                           const char *root, pn_seat *seat, pn_text *chip, pn_text *answer) {
    seat->has_own_chip = true;
    seat->chip = pn_hardware_name_chip(&vendor->hardware, root, options->job.local_rank, chip);
    PN_TRY(chip->status);
    slice s = {0, 1, chip->data, "localhost:"};
    if (options->collectives == PN_COLLECTIVES_STAGED) return set_variables(vendor, root, &s);
    if (options->store)
        PN_TRY(agree(vendor, options, chip->data, answer));
    else
        pn_put(answer, "%cMASTER_ADDR or MASTER_PORT is not set", REFUSED);
    PN_TRY(answer->status);
    if (answer->data[0] == REFUSED) {
        (void)snprintf(seat->why_alone, sizeof seat->why_alone, "%s", answer->data + 1);
    } else {
        seat->job = options->job;
        seat->store = options->store;
        s = (slice){seat->job.rank, seat->job.size, chip->data, answer->data};
    }
    return set_variables(vendor, root, &s);
}

pn_status pn_rank_take_seat(const pn_vendor *vendor, const pn_target_options *options,
                            const char *root, pn_seat *seat) {
    *seat = (pn_seat){0};
    if (!pn_rank_has_own_chip(vendor, options)) return PN_OK;
    pn_text chip = {0}, answer = {0};
    pn_status status = take_seat(vendor, options, root, seat, &chip, &answer);
    pn_text_free(&chip);
    pn_text_free(&answer);
    return status;
}
