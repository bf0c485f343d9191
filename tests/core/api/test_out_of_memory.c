// Fails each allocation of a small program in turn, from the device's start on, each time in a new
// process. The program must end in an out-of-memory error or the right answer, leave its input as
// it was, keep a total that it updates in place, hold nothing afterwards, and then work. The
// sanitizers look for leaks as each process exits. It runs on the host, or on the plugin whose path
// it is given. A seed after that path pads some of the sizes.
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/integer.h"
#include "base/status.h"
#include "base/strides.h"
#include "check.h"
#include "ponte/operator.h"

static atomic_long allocations, doomed = -1;

static bool fails(void) {
    if (allocations++ != doomed) return false;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, cert-*,
// performance-no-int-to-ptr): the linker's names
#define WRAP(name, failure, parameters, arguments)                                                 \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters { return fails() ? failure : __real_##name arguments; }
WRAP(malloc, NULL, (size_t a), (a))
WRAP(calloc, NULL, (size_t a, size_t b), (a, b))
WRAP(realloc, NULL, (void *a, size_t b), (a, b))
WRAP(aligned_alloc, NULL, (size_t a, size_t b), (a, b))
WRAP(mmap, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, cert-*,
// performance-no-int-to-ptr)

enum { CHANNELS = 32, SIDE = 32, COUNT = CHANNELS * SIDE * SIDE, MOST_TENSORS = 24 };
enum { FAILED_NOTHING = 10 }; // an exit status

static float numbers[COUNT];
static pn_result tensors[MOST_TENSORS];
static int tensor_count;
static uint64_t padding_seed;

static const pn_operator *operator_named(const char *name) {
    const pn_operator *op;
    for (int i = 0; (op = pn_operator_at(i)); i++)
        for (const char *at = pn_operator_overloads(op); *at; at += strspn(at, " ")) {
            size_t length = strcspn(at, " ");
            if (length == strlen(name) && strncmp(at, name, length) == 0) return op;
            at += length;
        }
    abort();
}

static pn_arg tensor(const pn_result *r) {
    return (pn_arg){PN_ARG_TENSOR,
                    .tensor = {r->address, 0, r->dtype, r->rank, r->sizes, r->strides}};
}

static pn_arg integer(int64_t n) { return (pn_arg){PN_ARG_NUMBER, .number = pn_integer(n)}; }

static pn_arg integers(int count, const int64_t *items) {
    return (pn_arg){PN_ARG_INTEGERS, .count = count, .integers = items};
}

static pn_arg view(const pn_result *r, int rank, const int64_t *sizes, const int64_t *strides) {
    return (pn_arg){PN_ARG_TENSOR, .tensor = {r->address, 0, r->dtype, rank, sizes, strides}};
}

static const pn_result *last(int back) { return &tensors[tensor_count - 1 - back]; }

static pn_status call(const char *name, int results, int count, const pn_arg *args) {
    PN_TRY(pn_invoke(operator_named(name), &(pn_invocation){.name = name,
                                                            .args = args,
                                                            .arg_count = count,
                                                            .default_dtype = PN_F32,
                                                            .results = &tensors[tensor_count],
                                                            .result_count = results}));
    tensor_count += results;
    return PN_OK;
}
#define CALL(name, results, ...)                                                                   \
    call(name, results, PN_LENGTH(((pn_arg[]){__VA_ARGS__})), (pn_arg[]){__VA_ARGS__})
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

static pn_status add_in_place(const pn_result *to, const pn_result *amount) {
    pn_arg args[] = {tensor(to), tensor(amount), integer(1)};
    return pn_invoke(operator_named("add.Tensor"), &(pn_invocation){.name = "add_",
                                                                    .args = args,
                                                                    .arg_count = PN_LENGTH(args),
                                                                    .destinations = args,
                                                                    .default_dtype = PN_F32,
                                                                    .results = &(pn_result){0},
                                                                    .result_count = 1});
}

static pn_status upload(void) {
    PN_TRY(pn_start(&(pn_surroundings){.threads = 2}, &(pn_device_info){0}));
    PN_TRY(pn_pad_at_random(0, padding_seed));
    pn_result x = {PN_RESULT_NEW, .dtype = PN_F32, .rank = 4, .sizes = {1, CHANNELS, SIDE, SIDE}};
    pn_row_major_strides(x.rank, x.sizes, x.strides);
    PN_TRY(pn_allocate(0, sizeof numbers, &x.address));
    tensors[tensor_count++] = x;
    pn_arg whole = tensor(&x);
    PN_TRY(pn_upload(&whole.tensor, numbers));
    pn_result total = {PN_RESULT_NEW, .dtype = PN_F32};
    PN_TRY(pn_allocate(0, sizeof(float), &total.address));
    tensors[tensor_count++] = total;
    whole = tensor(&total);
    return pn_upload(&whole.tensor, &(float){1});
}

static pn_status compute(float *answer) {
    const pn_result *x = &tensors[0];
    const pn_arg none = {PN_ARG_NONE}, no = integer(0), one = integers(2, LIST(1, 1));
    PN_TRY(CALL("convolution", 1, tensor(x),
                view(x, 4, LIST(CHANNELS, CHANNELS, 3, 3), LIST(1, 300, 3, 1)), none, one, one, one,
                no, integers(2, LIST(0, 0)), integer(1)));
    PN_TRY(CALL("_softmax", 1, tensor(last(0)), integer(1), no));
    PN_TRY(CALL("mm", 1, view(last(0), 2, LIST(512, 64), LIST(64, 1)),
                view(x, 2, LIST(64, 300), LIST(1, 64))));
    PN_TRY(CALL("topk", 2, tensor(last(0)), integer(5), integer(1), integer(1), integer(1)));
    PN_TRY(CALL("gather", 1, tensor(last(2)), integer(1), tensor(last(0)), no));
    pn_arg pieces[10];
    for (int i = 0; i < PN_LENGTH(pieces); i++)
        pieces[i] = tensor(last(i % 2 * 3));
    PN_TRY(CALL("cat", 1, (pn_arg){PN_ARG_LIST, .count = PN_LENGTH(pieces), .items = pieces},
                integer(1)));
    PN_TRY(CALL("cumsum", 1, tensor(last(0)), integer(0), none));
    PN_TRY(CALL("sum", 1, tensor(last(0)), none));
    PN_TRY(add_in_place(&tensors[1], last(0)));
    pn_arg total = tensor(last(0));
    PN_TRY(pn_download(&total.tensor, answer));
    return pn_synchronize(0);
}

static void check_input(void) {
    static float found[COUNT];
    pn_arg whole = tensor(&tensors[0]);
    CHECK_OK(pn_download(&whole.tensor, found));
    for (int i = 0; i < COUNT; i++)
        CHECK(found[i] == numbers[i]);
}

static float read_total(void) {
    float total = NAN;
    pn_arg whole = tensor(&tensors[1]);
    CHECK_OK(pn_download(&whole.tensor, &total));
    return total;
}

static void free_tensors(void) {
    while (tensor_count > 0)
        pn_free(tensors[--tensor_count].address);
}

static void fail_for(const char *unraised) { CHECKF(false, "%s", unraised); }

static int run_with_failure(long allocation) {
    float first = 0, second = 0;
    allocations = 0;
    doomed = allocation;
    pn_status status = upload();
    bool has_input = status == PN_OK;
    if (has_input) status = compute(&first);
    bool has_failed = allocations > allocation;
    doomed = -1;
    CHECKF(status == PN_OK || status == PN_OUT_OF_MEMORY, "%s", pn_error_message());
    if (has_input) CHECK_OK(pn_synchronize(0)); // the error was raised once
    if (has_input) check_input();
    float total = has_input ? read_total() : 1;
    free_tensors();

    CHECK_OK(upload());
    CHECK_OK(compute(&second));
    CHECK(isfinite(second) && second != 0 && (status != PN_OK || first == second));
    CHECK(total == 1 + second || (status != PN_OK && total == 1));
    free_tensors();
    pn_memory_report report;
    CHECK_OK(pn_measure_memory(0, 0, &report));
    CHECK(report.allocations.current == 0 && report.target.in_use == 0);
    CHECK_OK(pn_limit_threads(1));
    pn_prepare_for_exit(false, fail_for); // the next bucket may be compiling
    return checks_failed > 0 ? EXIT_FAILURE : has_failed ? EXIT_SUCCESS : FAILED_NOTHING;
}

int main(int argc, char **argv) {
    if (setenv("PONTE_TARGET", argc > 1 ? argv[1] : "host", 1) != 0) return EXIT_FAILURE;
    if (argc > 2) padding_seed = strtoull(argv[2], NULL, 10);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)test_uniform();
    long allocation = 0;
    for (int status = 0; WEXITSTATUS(status) != FAILED_NOTHING; allocation++) {
        (void)fflush(stdout);
        pid_t child = fork();
        if (child == 0) {
            checks_failed = 0;
            return run_with_failure(allocation);
        }
        if (child < 0 || waitpid(child, &status, 0) != child) return EXIT_FAILURE;
        CHECKF(status == 0 || WEXITSTATUS(status) == FAILED_NOTHING, "allocation %ld, status %d",
               allocation, status);
    }
    CHECK(allocation > 100);
    return finish_tests();
}
