// Running a real lowering on behalf of a rule. Its data are stand-ins: tensors with the sizes and
// strides of the originals, so that it judges them and lays its result out as it always does, but
// whose address is a value.
#include <stdlib.h>
#include <string.h>

#include "ops/composed.h"

enum { STAND_IN_OFFSET = -1 };

static pn_value *load(pn_call *call, const pn_tensor *tensor) {
    pn_call *principal = call->context;
    if (tensor->offset != STAND_IN_OFFSET) return principal->load(principal, tensor);
    pn_value *value = (pn_value *)tensor->address;
    if (value && value->dtype == tensor->dtype && pn_has_shape(value, tensor->rank, tensor->sizes))
        return value;
    return pn_refuse(call->b, "the lowering reads a composed tensor by itself");
}

static void store(pn_call *call, const pn_tensor *tensor, pn_value *value) {
    pn_refuse(call->b, "the lowering writes a composed tensor by itself");
}

static pn_arg stand_in(const pn_arg *original, pn_value *value) {
    pn_arg arg = {.kind = PN_ARG_TENSOR};
    arg.tensor = (pn_tensor){value, STAND_IN_OFFSET, value->dtype, 0, value->sizes, value->sizes};
    if (original->kind == PN_ARG_TENSOR) {
        arg.tensor.rank = original->tensor.rank;
        arg.tensor.sizes = original->tensor.sizes;
        arg.tensor.strides = original->tensor.strides;
    }
    return arg;
}

static pn_arg part_of_number(const pn_arg *number, int part) {
    pn_arg arg = *number;
    if (arg.kind == PN_ARG_CPU_SCALAR) arg.scalar_dtype = pn_part_dtype(arg.scalar_dtype);
    if (arg.number.dtype == PN_C128)
        arg.number = pn_real(part == PN_REAL_PART ? arg.number.real : arg.imaginary);
    else if (part == PN_IMAGINARY_PART)
        arg.number.integer = 0;
    return arg;
}

static pn_arg part_of_data(pn_delegate *d, const pn_arg *arg, char role, int part) {
    pn_call *c = d->call.context;
    if (arg->kind == PN_ARG_NONE) return *arg;
    if (arg->kind == PN_ARG_NUMBER) return part_of_number(arg, part);
    if (role == 'x' && !pn_is_composed(pn_dtype_of(arg))) pn_refuse(c->b, "a tensor is real");
    if (arg->kind == PN_ARG_CPU_SCALAR) return part_of_number(arg, part);
    pn_complex z = pn_complex_of(c, arg);
    pn_arg substitute = stand_in(arg, part == PN_REAL_PART ? z.re : z.im);
    // The lowering must still see that it would write over what it reads.
    if (c->destination && arg->kind == PN_ARG_TENSOR &&
        arg->tensor.address == c->destination->address &&
        arg->tensor.offset == c->destination->offset)
        d->destination.address = substitute.tensor.address;
    return substitute;
}

static pn_arg part_of_list(pn_delegate *d, const pn_arg *list, char role, int part) {
    pn_arg arg = *list;
    if (d->items || list->count == 0) {
        pn_refuse(d->call.b, "there is not just one list of data");
        return arg;
    }
    arg.items = d->items = calloc((size_t)list->count, sizeof *d->items);
    if (!d->items) pn_builder_fail(d->call.b, PN_OUT_OF_MEMORY, "out of host memory");
    for (int64_t i = 0; d->items && i < list->count; i++)
        d->items[i] = part_of_data(d, &list->items[i], role, part);
    return arg;
}

static pn_arg option(pn_builder *b, const pn_arg *original) {
    pn_arg arg = *original;
    if (arg.kind == PN_ARG_DTYPE) {
        if (!pn_is_complex(arg.dtype)) pn_refuse(b, "the dtype is not complex");
        arg.dtype = pn_part_dtype(arg.dtype);
    }
    // Any other way of rounding or combining would mix the parts.
    if (!pn_is_plain(&arg) || (arg.kind == PN_ARG_STRING && !pn_is_string(&arg, "add")))
        pn_refuse(b, "an argument does not apply to each part alike");
    return arg;
}

void pn_delegate_begin(pn_delegate *d, pn_call *c, const char *roles, int part) {
    pn_call *call = &d->call;
    pn_call_begin(call, c->b, c->op);
    call->default_dtype = c->default_dtype;
    call->generator = c->generator;
    call->reads = c->reads;
    call->load = load;
    call->store = store;
    call->context = c;
    call->destination = c->destination ? &d->destination : NULL;
    d->items = NULL;
    if (c->destination) {
        d->destination = *c->destination;
        d->destination.address = NULL;
        d->destination.offset = STAND_IN_OFFSET;
        d->destination.dtype = pn_part_dtype(d->destination.dtype);
    }
    for (int i = 0, count = (int)strlen(roles); i < PN_MAX_ARGS; i++) {
        const pn_arg *arg = &c->args[i];
        if (arg->kind == PN_ARG_NONE) continue;
        call->args[i] = i >= count || roles[i] == '-' ? option(c->b, arg)
                        : arg->kind == PN_ARG_LIST    ? part_of_list(d, arg, roles[i], part)
                                                      : part_of_data(d, arg, roles[i], part);
    }
}

void pn_delegate_replace(pn_delegate *d, int i, pn_value *value) {
    d->call.args[i] = stand_in(&d->call.args[i], value);
}

bool pn_delegate_run(pn_delegate *d) {
    pn_call *call = &d->call;
    // Each part asks the same questions about its masks, and gets the same answers.
    call->reads->asked = 0;
    if (call->b->status == PN_OK) call->op->lower(call);
    free(d->items);
    d->items = NULL;
    bool has_tensors = call->result_count > 0;
    for (int i = 0; i < call->result_count; i++)
        has_tensors &= call->results[i].value != NULL;
    if (!has_tensors) pn_refuse(call->b, "a result is not a tensor");
    return call->b->status == PN_OK;
}

void pn_return_for(pn_call *c, const pn_delegate *d, int i, pn_value *value) {
    pn_return(c, value);
    if (c->b->status == PN_OK)
        memcpy(c->results[c->result_count - 1].strides, d->call.results[i].strides,
               (size_t)value->rank * sizeof(int64_t));
}

void pn_lower_real_parts(pn_call *c, const pn_rule *rule) {
    pn_delegate d;
    pn_delegate_begin(&d, c, rule->roles, PN_REAL_PART);
    if (pn_delegate_run(&d)) pn_return_for(c, &d, 0, d.call.results[0].value);
}
