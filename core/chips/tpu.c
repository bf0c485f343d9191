// Google's TPU. The rules are those of TorchTPU. A source with no other name is a file in
// github.com/google-pytorch/torch_tpu.
#include "chips/chip.h"

// Those that need a backend's own kernel, and have none in 0.3.0: the 0.2.0 wheel lacks them, and
// CHANGELOG.md does not add them.
static const char without_kernel[] =
    "_amp_foreach_non_finite_check_and_unscale _amp_update_scale _cholesky_solve_helper "
    "_dirichlet_grad _embedding_bag_per_sample_weights_backward "
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams _histogramdd_bin_edges "
    "_histogramdd_from_bin_cts _histogramdd_from_bin_tensors _int_mm _linalg_det _linalg_eigh "
    "_linalg_eigvals _linalg_slogdet _sample_dirichlet _segment_reduce_backward _standard_gamma "
    "_standard_gamma_grad _upsample_bicubic2d_aa_backward _upsample_bilinear2d_aa_backward "
    "_upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward adaptive_max_pool2d_backward "
    "adaptive_max_pool3d adaptive_max_pool3d_backward addbmm binomial cauchy cholesky "
    "cholesky_inverse copysign erfc fake_quantize_per_channel_affine_cachemask "
    "fractional_max_pool2d fractional_max_pool2d_backward fractional_max_pool3d "
    "fractional_max_pool3d_backward frexp gcd geometric hardshrink hardshrink_backward hash_tensor "
    "heaviside histogram huber_loss huber_loss_backward hypot i0 igamma igammac kthvalue "
    "linalg_cholesky_ex linalg_cross linalg_eig linalg_householder_product linalg_ldl_factor_ex "
    "linalg_ldl_solve linalg_lstsq linalg_matrix_exp log_normal logaddexp logaddexp2 logspace "
    "max_unpool2d max_unpool3d median mish mode multi_margin_loss multi_margin_loss_backward "
    "multilabel_margin_loss_backward multilabel_margin_loss_forward nanmedian nansum nextafter "
    "ormqr poisson range renorm rrelu_with_noise sinc smooth_l1_loss smooth_l1_loss_backward "
    "softshrink softshrink_backward special_airy_ai special_bessel_j0 special_bessel_j1 "
    "special_bessel_y0 special_bessel_y1 special_chebyshev_polynomial_t "
    "special_chebyshev_polynomial_u special_chebyshev_polynomial_v special_chebyshev_polynomial_w "
    "special_entr special_erfcx special_hermite_polynomial_h special_hermite_polynomial_he "
    "special_i0e special_i1 special_i1e special_laguerre_polynomial_l "
    "special_legendre_polynomial_p special_log_ndtr special_modified_bessel_i0 "
    "special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1 "
    "special_ndtri special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 "
    "special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u "
    "special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w "
    "special_spherical_bessel_j0 special_xlog1py special_zeta std_mean trace triangular_solve "
    "triu_indices unique_dim upsample_trilinear3d upsample_trilinear3d_backward";

static const pn_chip_rule rules[] = {
    {"complex128", "The compiler refuses complex128.", "XLA's error, in jax-ml/jax issue 19769",
     PN_INFERRED, PN_RAISES, .dtypes = 1 << PN_C128},
    {"missing-operators", "An operator that has no kernel raises NotImplementedError.",
     "csrc/eager/tpu_aten_kernels.cc", PN_INFERRED, PN_RAISES, .operators = without_kernel},
    // The exempt are products only in Ponte's own lowerings.
    {"bfloat16-passes",
     "Products split float32 and float16 operands into bfloat16 pieces, and sum in float32: in one "
     "pass by default, three at \"high\" and six at \"highest\".",
     "docs/numerical_precision.md", PN_DOCUMENTED, PN_SPLITS_PRODUCTS,
     .exempt = "_fft_c2c _fft_c2r _fft_r2c avg_pool2d_backward avg_pool3d_backward"},
    {"subnormals", "float32 subnormals flush to zero.",
     "docs/numerical_precision.md, which says only that they are not IEEE", PN_INFERRED,
     PN_FLUSHES_SUBNORMALS},
    {"float64", "float64 is a pair of float32s, with about 48 bits and float32's range.",
     "XLA's rewrite, in jax-ml/jax issue 10158", PN_INFERRED, PN_PAIRS_FLOATS,
     .exempt = "clone copy"},
    {"unchecked-indices", "An index that is out of range raises no error.",
     "csrc/ops/embedding, gather, index, index_select, nll_loss and scatter", PN_INFERRED,
     PN_SKIPS_CHECKS,
     .operators = "_index_put_impl embedding embedding_dense_backward gather index index_put "
                  "index_select nll_loss2d_backward nll_loss2d_forward nll_loss_backward "
                  "nll_loss_forward scatter scatter_add"},
    {"compiles", "Each new shape of an operator, or of a compiled graph, is compiled.",
     "docs/torchtpu_execution_model.md", PN_DOCUMENTED, PN_COMPILES_EACH_SHAPE},
    {"strided-graph-inputs", "A compiled graph copies each input that is not contiguous.",
     "docs/torchtpu_execution_model.md", PN_DOCUMENTED, PN_COPIES_GRAPH_INPUTS},
    {"strided-inputs", "An operator rearranges an input that is not contiguous, which may copy it.",
     "docs/torchtpu_memory_model.md", PN_INFERRED, PN_COPIES_STRIDED_INPUTS, PN_EAGER_ONLY},
    {0},
};

static const char google[] = "Google Cloud's TPU documentation";
static const pn_chip_model models[] = {
    // It gives the links' rate for both directions together.
    {"TPU v5e", 16, 197, 859, 400 / 2.0, google},
    {"TPU v6e", 32, 918, 1638, 800 / 2.0, google},
    {"TPU v5p", 95, 459, 2765, 1200 / 2.0, google},
    {"TPU7x, half a chip", 192 / 2.0, 2307 / 2.0, 7380 / 2.0, 1200 / 4.0, google},
    {0},
};

// csrc/common/environment.cc
static const pn_rank_variable rank_variables[] = {
    {"TPU_VISIBLE_DEVICES", PN_OWN_CHIP},
    {"TPU_VISIBLE_CHIPS", PN_OWN_CHIP},
    {"TPU_PROCESS_BOUNDS", PN_SLICE_BOUNDS},
    {"TPU_HOST_BOUNDS", PN_SLICE_BOUNDS},
    {"TPU_CHIPS_PER_PROCESS_BOUNDS", PN_CHIP_BOUNDS},
    {"TPU_CHIPS_PER_HOST_BOUNDS", PN_CHIP_BOUNDS},
    {"ALLOW_MULTIPLE_LIBTPU_LOAD", PN_ONE},
    {"CLOUD_TPU_TASK_ID", PN_OWN_RANK},
    {"TPU_PROCESS_PORT", PN_OWN_PORT},
    {"TPU_PROCESS_ADDRESSES", PN_ALL_ADDRESSES},
    {0},
};

// csrc/common/tpu_hardware.cc. A chip of these two kinds is two devices, along a fourth axis.
enum { V7 = 0x76, V8I = 0x83 };
static const pn_slice_shape slice_shapes[] = {
    {V7, 1, "1,1,1,1"},
    {V7, 2, "1,1,1,2"},
    {V7, 4, "1,2,1,2"},
    {V7, 8, "2,2,1,2"},
    {V8I, 1, "1,1,1,1"},
    {V8I, 2, "1,1,1,2"},
    {V8I, 4, "2,1,1,2"},
    {V8I, 8, "4,1,1,2"},
    {0, 1, "1,1,1"},
    {0, 2, "1,2,1"},
    {0, 4, "2,2,1"},
    {0, 8, "2,4,1"},
    {0},
};

const pn_vendor pn_tpu = {
    .name = "tpu",
    .install = "libtpu",
    .library = "libtpu/libtpu.so",
    // csrc/common/tpu_hardware.cc and environment.cc. A chip may be two devices.
    .hardware = {.device_files = {"/dev/accel[0-9]*"},
                 .vfio_vendor = "0x1ae0",
                 .visible_variable = "TPU_VISIBLE_DEVICES",
                 .hiding_variable = "TPU_VISIBLE_CHIPS"},
    .prefers_quick_compiles = true, // as for eager graphs in csrc/common/compilation.cc
    .flags_variable = "LIBTPU_INIT_ARGS",
    .ranks = {.variables = rank_variables,
              .shapes = slice_shapes,
              .bounds_variables = {"TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS",
                                   "TPU_CHIPS_PER_HOST_BOUNDS"},
              .default_flag = "--xla_tpu_use_enhanced_launch_barrier=false"},
    // With no chip, libtpu would ask a cloud's metadata server about the machine.
    .absent_chip = {"v5e:2x2", .variables = {{"TPU_SKIP_MDS_QUERY", "1"},
                                             {"TPU_ACCELERATOR_TYPE", "v5litepod-4"},
                                             {"TPU_WORKER_HOSTNAMES", "localhost"}}},
    .limits = {.dtypes_without_dot = 1 << PN_I64,                      // contraction_utils.cc
               .dtypes_without_all_reduce = 1 << PN_I64 | 1 << PN_F64, // each is a pair of words
               .links_span_world = true},
    .dialect = {.lacks_f64_bitcast = true, // jax-ml/jax pull request 21108
                .has_int8_dot = true,
                .has_float8_dot = true, // scaled_mm_aten_kernels.cc
                .has_linear_algebra = true},
    .emulated = {"tpu", "TorchTPU 0.3", PN_MEDIUM, rules, models},
};
