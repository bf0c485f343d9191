// AWS's Trainium. The rules are those of TorchNeuron. A source with no other name is a file in
// github.com/aws-neuron/torch-neuronx.
#include "chips/chip.h"

// The table's fallbacks, and their gradients. Those that depend on an argument are left out.
static const char without_kernel[] =
    "_adaptive_avg_pool3d _adaptive_avg_pool3d_backward _cdist_backward _cholesky_solve_helper "
    "_ctc_loss _ctc_loss_backward _dirichlet_grad _embedding_bag _embedding_bag_backward "
    "_embedding_bag_forward_only _embedding_bag_per_sample_weights_backward "
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams _fft_c2c _fft_c2r "
    "_fused_moving_avg_obs_fq_helper _histogramdd_bin_edges _histogramdd_from_bin_cts "
    "_histogramdd_from_bin_tensors _linalg_det _linalg_eigh _linalg_eigvals _linalg_slogdet "
    "_linalg_solve_ex _linalg_svd _logcumsumexp _pdist_backward _prelu_kernel "
    "_prelu_kernel_backward _sample_dirichlet _standard_gamma _standard_gamma_grad _unique2 "
    "adaptive_max_pool2d adaptive_max_pool2d_backward adaptive_max_pool3d "
    "adaptive_max_pool3d_backward addbmm aminmax atan2 avg_pool3d avg_pool3d_backward bernoulli "
    "binary_cross_entropy binary_cross_entropy_backward bincount binomial bucketize cauchy "
    "channel_shuffle cholesky cholesky_inverse complex copysign count_nonzero cumprod digamma erfc "
    "exponential fake_quantize_per_channel_affine_cachemask "
    "fake_quantize_per_tensor_affine_cachemask fmax fmin fmod fractional_max_pool2d "
    "fractional_max_pool2d_backward fractional_max_pool3d fractional_max_pool3d_backward frexp gcd "
    "geometric geqrf heaviside histogram huber_loss huber_loss_backward hypot i0 igamma igammac "
    "index_reduce kthvalue lcm leaky_relu_backward lgamma linalg_cholesky_ex linalg_cross "
    "linalg_eig linalg_householder_product linalg_inv_ex linalg_ldl_factor_ex linalg_ldl_solve "
    "linalg_lstsq linalg_lu linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp linalg_qr "
    "log_normal logaddexp logcumsumexp logspace lu_unpack max_pool2d_with_indices "
    "max_pool2d_with_indices_backward max_pool3d_with_indices max_pool3d_with_indices_backward "
    "max_unpool2d max_unpool3d median mode multi_margin_loss multi_margin_loss_backward "
    "multilabel_margin_loss_backward multilabel_margin_loss_forward multinomial mvlgamma "
    "nan_to_num nanmedian nansum nextafter ormqr poisson polar polygamma put randperm range renorm "
    "replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward "
    "rrelu_with_noise scatter_reduce sinc smooth_l1_loss smooth_l1_loss_backward softshrink "
    "softshrink_backward sort special_airy_ai special_bessel_j0 special_bessel_j1 "
    "special_bessel_y0 special_bessel_y1 special_chebyshev_polynomial_t "
    "special_chebyshev_polynomial_u special_chebyshev_polynomial_v special_chebyshev_polynomial_w "
    "special_entr special_erfcx special_hermite_polynomial_h special_hermite_polynomial_he "
    "special_i0e special_i1 special_laguerre_polynomial_l special_legendre_polynomial_p "
    "special_log_ndtr special_modified_bessel_i0 special_modified_bessel_i1 "
    "special_modified_bessel_k0 special_modified_bessel_k1 special_ndtri "
    "special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 "
    "special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u "
    "special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w "
    "special_spherical_bessel_j0 special_xlog1py special_zeta take trace triangular_solve "
    "unfold_backward unique_consecutive unique_dim upsample_nearest3d upsample_nearest3d_backward "
    "var var_mean vdot xlogy";

static const char with_whole_int64[] =
    "abs add amax amin bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift "
    "bitwise_xor cat clone copy div eq eye fill floor_divide full full_like ge gt le lt maximum "
    "minimum mul ne neg ones prod remainder rsub scalar_tensor sign stack sub where zeros";

static const pn_chip_rule rules[] = {
    {"fallbacks", "An operator that has no kernel runs on the CPU.",
     "docs/torch_api_compatibility.md", PN_DOCUMENTED, PN_FALLS_BACK, PN_EAGER_ONLY,
     .operators = without_kernel},
    {"int64-fallbacks", "Matrix products and random integers of int64 run on the CPU.",
     "torch_neuronx/int64_policy.py", PN_DOCUMENTED, PN_FALLS_BACK, PN_EAGER_ONLY, 1 << PN_I64,
     "addmm bmm mm randint random"},
    {"float64", "float64 is computed as float32.", "README.md", PN_DOCUMENTED, PN_NARROWS_FLOATS,
     .exempt = "clone copy"},
    {"int64",
     "int64 keeps only its low 32 bits in sum, gather and most other operators, though not in "
     "elementwise arithmetic, comparisons and copies.",
     "torch_neuronx/int64_policy.py", PN_DOCUMENTED, PN_NARROWS_INTEGERS, PN_EAGER_ONLY,
     .exempt = with_whole_int64},
    {"int64-compiled", "In a compiled graph, int64 keeps only its low 32 bits.",
     "docs/AI-dynamo-backend.md", PN_DOCUMENTED, PN_NARROWS_INTEGERS, PN_COMPILED_ONLY},
    {"integer-sums", "Integer products and scatter-adds are summed in float32.",
     "the Neuron SDK's page on data types", PN_DOCUMENTED, PN_SUMS_INTEGERS_AS_FLOATS,
     .operators = "addmm addmv baddbmm bmm dot index_add mm mv scatter_add"},
    {"nan", "min, max and clamp drop NaN.", "its tests, in minmax_clamp_nan_propagation.py",
     PN_INFERRED, PN_DROPS_NAN,
     .operators = "amax amin clamp clamp_max clamp_min hardtanh max maximum min minimum"},
    {"compiles", "Each new shape of an operator, or of a compiled graph, is compiled.",
     "release-notes/2.33.0.md", PN_DOCUMENTED, PN_COMPILES_EACH_SHAPE},
    {"strided-graph-inputs", "A compiled graph copies each input that is not contiguous.",
     "README.md", PN_DOCUMENTED, PN_COPIES_GRAPH_INPUTS},
    {"strided-inputs", "An operator rearranges an input that is not contiguous, which may copy it.",
     "torch_neuronx/csrc/core/dispatch/PreprocessArgs.cpp", PN_INFERRED, PN_COPIES_STRIDED_INPUTS,
     PN_EAGER_ONLY},
    {0},
};

static const char aws[] = "the AWS Neuron documentation";
static const pn_chip_model models[] = {
    {"Trainium2, a quarter of a chip", 96 / 4.0, 667 / 4.0, 2900 / 4.0, 1280 / 4.0, aws},
    {"Trainium3, a quarter of a chip", 144 / 4.0, 671 / 4.0, 4900 / 4.0, 2560 / 4.0, aws},
    {0},
};

enum { WIDE_DTYPES = 1 << PN_F64 | 1 << PN_I64 | 1 << PN_U64 };

// As torch_xla sets them, in _internal/neuron.py.
static const pn_rank_variable rank_variables[] = {
    {"NEURON_RT_VISIBLE_CORES", PN_OWN_CHIP},
    {"NEURON_PJRT_PROCESSES_NUM_DEVICES", PN_CHIP_COUNTS},
    {"NEURON_PJRT_PROCESS_INDEX", PN_OWN_RANK},
    {"NEURON_RT_ROOT_COMM_ID", PN_FIRST_ADDRESS},
    {0},
};

const pn_vendor pn_trainium = {
    .name = "neuron",
    // PyPI has only placeholders of these. The index is that of the SDK's setup/jax/manual.rst.
    .install = "libneuronxla neuronx-cc --extra-index-url=https://pip.repos.neuron.amazonaws.com",
    .library = "libneuronxla/libneuronpjrt.so",
    // The SDK's guides to sysfs, to the runtime's configuration and to logical NeuronCores.
    .hardware = {.device_files = {"/dev/neuron[0-9]*"},
                 .chip_files = "/dev/neuron[0-9]*",
                 .cores_file = "/sys/devices/virtual/neuron_device/neuron*/core_count",
                 .cores_per_device_variable = "NEURON_LOGICAL_NC_CONFIG",
                 .usual_devices_per_chip = 4,
                 .visible_variable = "NEURON_RT_VISIBLE_CORES",
                 .hiding_variable = "NEURON_RT_NUM_CORES"},
    .compiler_program = "neuronx-cc",
    .compiler_package = "neuronx_cc",
    .flags_variable = "NEURON_CC_FLAGS",
    .default_flag = "--auto-cast=none", // or some versions multiply float32 as bfloat16
    .wants_exact_sizes = true,          // aws-neuron-sdk issue 1095
    .ranks.variables = rank_variables,
    // The codes are those of compiler/error-codes/ in the Neuron SDK.
    .limits = {.missing_dtypes = WIDE_DTYPES & ~(1 << PN_I64),
               .cannot_sort = true,
               .cannot_loop = true, // the SDK's known issues of JAX
               .converts_by_rounding = true,
               .dtypes_without_dot = 1 << PN_I32 | 1 << PN_I64,        // EVRF035
               .scatters_only_floats = true,                           // EVRF016 and EVRF060
               .dtypes_without_all_reduce = 1 << PN_I32 | 1 << PN_I64, // they go through float32
               .links_span_world = true},
    .dialect = {.narrowed_dtypes = WIDE_DTYPES,
                .lacks_dilated_windows = true, // EVRF018
                .lacks_two_dilations = true},  // EVRF010
    .emulated = {"trainium", "TorchNeuron 2.33", PN_HIGHEST, rules, models},
};
