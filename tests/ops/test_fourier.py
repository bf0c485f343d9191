"""Fourier transforms: every way of factoring a length, layouts, and spectrograms."""

import numpy
import pytest
import torch
from support import check, check_raises, host_only
from torch import fft

LENGTHS = [1, 2, 31, 127, 2 * 131, 37 * 41, 1 << 16, 100003]


@pytest.mark.parametrize("n", [400, 131, *(pytest.param(n, marks=host_only) for n in LENGTHS)])
@pytest.mark.parametrize(
    "dtype", [torch.complex64, pytest.param(torch.complex128, marks=host_only)]
)
def test_error_is_a_few_roundings(n, dtype):
    z = torch.randn(2, n, dtype=dtype)
    # In extended precision, since the CPU's own float64 transform has as many roundings.
    wanted = torch.from_numpy(numpy.fft.fft(z.numpy().astype(numpy.clongdouble)).astype(complex))
    error = fft.fft(z.to("ponte")).cpu() - wanted
    assert error.norm() < 6 * torch.finfo(dtype).eps * wanted.norm()


def test_layouts_normalizations_and_gradients():
    def transform(x):
        spectrum = fft.rfftn(x, dim=(2, 0), norm="ortho")
        return spectrum, fft.irfftn(spectrum, s=(4, 7), dim=(1, 0)), fft.ifft2(spectrum), fft.fft(x)

    check(transform, torch.randn(3, 4, 6).permute(2, 0, 1).requires_grad_())


@host_only
def test_self_mirroring_frequencies_are_real():
    spectrum = fft.rfft(torch.randn(8, 2 * 131).to("ponte")).cpu()
    assert not spectrum.imag[:, [0, -1]].any()


def test_spectrogram_and_its_inverse():
    def round_trip(x, window):
        spectrogram = torch.stft(x, 400, 160, window=window, return_complex=True)
        return spectrogram, torch.istft(spectrogram, 400, 160, window=window)

    check(round_trip, torch.randn(2, 1600) / 10, torch.hann_window(400))


def test_a_spectrum_of_the_wrong_length():
    check_raises(torch._fft_c2r, torch.ones(12, dtype=torch.complex64), [0], 0, 10)


@host_only
@pytest.mark.parametrize("n", [2 * 3 * 5 * 7, 29 * 31, 11 * 16, 4096, 3 * 4096])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rows_that_share_a_vector_do_not_meet(n, dtype):
    x = torch.randn(19, n, dtype=dtype) / n**0.5
    check(lambda x: (fft.rfft(x), fft.ifft(fft.fft(x.t(), dim=0).t())), x)
    clean = fft.fft(x.to("ponte")).cpu()
    x[3] = torch.nan
    others = torch.arange(19) != 3
    assert torch.equal(fft.fft(x.to("ponte")).cpu()[others], clean[others])
