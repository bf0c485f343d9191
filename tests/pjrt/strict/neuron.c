// AWS Neuron, as on a Trainium2. A code names a page in compiler/error-codes/ of the Neuron SDK.
// "Known issues" is its frameworks/jax/setup/jax-neuronx-known-issues.rst.
//
// Not judged: the limits on memory and on instructions, the custom calls for microscaled floats,
// what an NKI kernel's configuration holds, and EVRF064, which is XLA's own verifier.
#include <stdlib.h>
#include <string.h>

#include "vendor.h"

static const char wide_integers[] = " i32 ui32 i64 ui64 ";
static const char integers[] = " i1 i8 ui8 i16 ui16 i32 ui32 i64 ui64 ";

static bool takes(const operation *op, const char *elements) {
    return is_among(element_of(tensor_at(op, 0)), elements);
}

static bool dilates(const operation *op, const char *generic_name, const char *pretty_name) {
    return largest_in(op, generic_name) > 1 || largest_in(op, pretty_name) > 1;
}

static const char *judge_convolution(const operation *op) {
    if (!dilates(op, "lhs_dilation", "lhs_dilate")) return NULL;
    if (dilates(op, "rhs_dilation", "rhs_dilate"))
        return "EVRF010: a convolution dilates both its input and its kernel";
    if (largest_in(op, "stride") > 1) return "EVRF011: a strided convolution dilates its input";
    return NULL;
}

static const char *judge_reduce_window(const operation *op) {
    if (largest_in(op, "base_dilations") > 1) return "EVRF017: reduce_window dilates its input";
    if (largest_in(op, "window_dilations") > 1) return "EVRF018: reduce_window dilates its window";
    return op->has_several_results ? "EVRF019: reduce_window has several inputs" : NULL;
}

// Whether the indices are an iota that counts past the axis that they are for.
static bool counts_too_far(const operation *op, const char *axis_attribute) {
    operation iota;
    if (!find_producer(op, 1, &iota) || !is(&iota, " iota ")) return false;
    return size_along(tensor_at(&iota, 0), largest_in(&iota, "dim")) >
           size_along(tensor_at(op, 0), largest_in(op, axis_attribute));
}

static const char *judge_scatter(const operation *op) {
    operation inner;
    bool computes =
        find_operation(op->module, op->text.start, &inner) && inner.name.start < op->text.end;
    if (computes && takes(op, wide_integers)) return "EVRF060: a scatter combines wide integers";
    if (computes && takes(op, integers)) return "EVRF016: a scatter combines integers or booleans";
    if (counts_too_far(op, "scatter_dims_to_operand_dims"))
        return "EVRF031: a scatter's indices are an iota that is out of bounds";
    return NULL;
}

static bool is_constant(const operation *op, int operand) {
    operation producer;
    return find_producer(op, operand, &producer) && is(&producer, " constant ");
}

static bool has_constant_bound(const operation *loop) {
    operation test = *loop;
    while (find_operation(loop->module, test.name.end, &test))
        if (is(&test, " compare ")) return is_constant(&test, 0) || is_constant(&test, 1);
    return false;
}

static bool has_known_target(const operation *op) {
    return contains(op->text, "AwsNeuron") || contains(op->text, "NeuronBoundaryMarker") ||
           contains(op->text, "ResizeNearest") || contains(op->text, "ResizeBilinear");
}

// The SDK's reference for nki.FrameworkKernel gives the form.
static const char *judge_nki_call(const operation *op) {
    bool has_json = contains(op->text, "backend_config = \"eyJ"); // a brace and a quote, in base64
    return has_json ? NULL : "NKI: the configuration is not JSON in base64";
}

static const char *judge_operation(const operation *op) {
    if (is(op, " convolution ")) return judge_convolution(op);
    if (is(op, " reduce_window ")) return judge_reduce_window(op);
    if (is(op, " scatter ")) return judge_scatter(op);
    if (is(op, " gather ") && counts_too_far(op, "start_index_map"))
        return "EVRF056: a gather's indices are an iota that is out of bounds";
    if (is(op, " dot dot_general ") && takes(op, wide_integers))
        return "EVRF035: a dot of 32-bit or 64-bit integers";
    if (is(op, " dot dot_general ") && takes(op, integers))
        return "known issues: a dot of integers";
    if (is(op, " top_k ") && takes(op, " i32 i64 ")) return "EVRF013: top_k of integers";
    if (is(op, " shift_right_arithmetic ") && !takes(op, " i32 ui32 "))
        return "EVRF022: an arithmetic shift of other than 32 bits";
    if (is(op, " power ") && takes(op, " i64 ui64 ")) return "EVRF062: a power of 64-bit integers";
    if (is(op, " all_reduce ") && takes(op, wide_integers))
        return "EVRF061: an all_reduce of wide integers";
    if (is(op, " reduce_scatter ") && takes(op, wide_integers))
        return "EVRF063: a reduce_scatter of wide integers";
    if (is(op, " rng_bit_generator ") && !contains(op->text, "DEFAULT"))
        return "EVRF006: a random generator other than the default";
    if (is(op, " custom_call ") && !has_known_target(op))
        return "EVRF015 and EHCA005: an unknown custom call";
    if (is(op, " custom_call ") && contains(op->text, "@AwsNeuronCustomNativeKernel"))
        return judge_nki_call(op);
    if (is(op, " all_reduce reduce_scatter ") && !contains(element_of(tensor_at(op, 0)), "f"))
        return "a sum of integers across cores would go through float32";
    if (is(op, " triangular_solve ")) return "EVRF001 and EUOC002: triangular_solve";
    // It has no page. Users quote the message, and the SDK's guide to torch_neuronx.trace agrees.
    if (is(op, " sort ")) return "EVRF029: sort";
    if (is(op, " reduce ") && op->has_several_results) return "known issues: a variadic reduce";
    if (is(op, " reduce_precision ")) return "known issues: reduce_precision";
    if (is(op, " if case ")) return "known issues: a conditional";
    if (is(op, " while ") && !has_constant_bound(op)) return "known issues: a dynamic loop";
    return NULL;
}

static const char *judge_type(span tensor) {
    span element = element_of(tensor);
    if (contains(tensor, "?")) return "EMOD025: a dynamic shape";
    if (contains(element, "complex")) return "EVRF004: a complex type";
    // The real compiler fails on a large constant, and otherwise drops the upper half unasked.
    if (is_among(element, " i64 ui64 ")) return "ESFH002: a 64-bit integer type";
    if (contains(element, "FNUZ")) return "EVRF005: a float8 type without a negative zero";
    if (is_among(element, " f8E4M3FN ")) return "EVRF051 and ESPP047: f8E4M3FN";
    if (is_among(element, " f64 f4E2M1FN ")) return "ESPP004: a type that it has no code for";
    return NULL;
}

// torch_xla's _internal/neuron.py
static const char *judge_start(const PJRT_Client_Create_Args *args, seat *own) {
    *own =
        (seat){number_in("NEURON_PJRT_PROCESS_INDEX"),
               count_in("NEURON_PJRT_PROCESSES_NUM_DEVICES"), number_in("NEURON_RT_VISIBLE_CORES")};
    const char *counts = getenv("NEURON_PJRT_PROCESSES_NUM_DEVICES"),
               *root = getenv("NEURON_RT_ROOT_COMM_ID");
    if (!counts || counts[strspn(counts, "1,")]) return "a process has one core, and must say so";
    return own->size > 1 && !(root && strchr(root, ':')) ? "the processes have no root" : NULL;
}

const strict_vendor vendor = {
    .device_kind = "NC_v3",
    .minor_version = 104,
    .wants_exact_sizes = true, // aws-neuron-sdk issue 1095
    .client_options = "",      // the SDK documents none
    .compile_flags = " xla_allow_excess_precision ",
    .judge_operation = judge_operation,
    .judge_type = judge_type,
    .judge_start = judge_start,
};
