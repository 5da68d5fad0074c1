"""The density of residuals: a binned leave-one-out KDE on an arcsinh scale, or a Gaussian."""

from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tscm.inference.ladder.kernels.compiling import Array

BINS = 256
REACH = 5.0  # the bins cover this much of the arcsinh scale on each side of zero
STEP = 2 * REACH / BINS
CENTRES = (np.arange(BINS) + 0.5) * STEP - REACH
BANDWIDTHS = np.array([0.2, 0.38, 0.7, 1.1])  # times rows ** -0.2
FLOOR = 2.0  # rows' worth of Cauchy density, which keeps one outlier from deciding a score
EXACT = 0.002  # standard deviations: less noise is the fit's own error, which no parent should explain
KDE_COST = 1.0  # nats for choosing a KDE and its bandwidth


class Noise(NamedTuple):
    rows: Annotated[Array, "rows"]  # the log of the mean density over each row's interval
    gaussian: Array  # whether the Gaussian won
    sd: Array
    stretch: Array
    bandwidth: Array
    counts: Annotated[Array, "BINS"]


def fit_noise(
    residual: Annotated[Array, "rows"],
    excess: Annotated[Array, "rows"],
    interval: Annotated[Array, "2 rows"],
    weight: Annotated[Array, "rows"],
    min_bandwidth: float,
) -> Noise:
    """Score `residual + excess`, where `excess` is what clipping took from wild values.

    A row stands for the `interval` below and above it, since a density on tied values has no bound.
    """
    rows, value = weight.sum().clip(1), residual + excess
    width = 2 * interval[1]
    stretch = 1.5 * weight @ (jnp.abs(residual) + width / 8) / rows + EXACT
    narrowest = jnp.maximum(min_bandwidth, EXACT / 2) / stretch
    bandwidths = jnp.maximum(BANDWIDTHS * rows**-0.2, narrowest).clip(STEP, 0.6)

    centre, low, high = jnp.arcsinh(jnp.stack([value, value - interval[0], value + interval[1]]) / stretch)
    inside = weight * (jnp.abs(centre) < REACH - 1)
    left, fraction = _locate(centre - STEP / 2)
    shares = jnp.stack([1 - fraction, fraction], axis=1) * inside[:, None]
    pairs = jax.ops.segment_sum(shares, left, BINS)
    counts = pairs[:, 0] + jnp.roll(pairs[:, 1], 1)

    # An interval narrower than a bin takes the density of one bin's width around it.
    narrow = high - low < STEP
    ends = jnp.where(narrow, centre + np.array([[-STEP / 2], [STEP / 2]]), jnp.stack([low, high]))
    per_unit = jnp.where(narrow, 1 / (STEP * jnp.hypot(value, stretch)), 1 / jnp.maximum(width, 1e-12))
    blur = jnp.exp(-0.5 * (bandwidths[:, None] * 2 * np.pi * np.fft.rfftfreq(BINS, STEP)) ** 2)
    masses = jnp.fft.irfft(jnp.fft.rfft(counts) * blur).T
    below = np.tri(BINS, k=-1, dtype=np.float32) @ masses
    cell, part = _locate(ends)
    cumulative = below[cell] + part[..., None] * masses[cell]
    own = jax.lax.erf((ends - centre)[..., None] / jnp.sqrt(2 * bandwidths**2 + STEP**2 / 2)) / 2
    others = jnp.maximum(cumulative[1] - cumulative[0] - inside[:, None] * (own[1] - own[0]), 0)
    cauchy = stretch / (np.pi * (stretch**2 + value**2))
    cauchy = jnp.minimum(cauchy, 1 / jnp.maximum(width, 1e-12))
    kde = jnp.log((others * per_unit[:, None] + FLOOR * cauchy[:, None]) / (inside.sum() - 1 + FLOOR))
    totals = weight @ kde
    best = totals.argmax()

    variance = weight @ value**2 / rows + EXACT**2
    others_variance = (variance * rows - value**2).clip(EXACT**2) / jnp.maximum(rows - 1, 1)
    normal = -0.5 * (value**2 / others_variance + jnp.log(2 * np.pi * others_variance))
    gaussian = (weight @ normal > totals[best] - KDE_COST) & (weight @ width**2 / rows < variance)
    scores = jnp.where(gaussian, normal, kde[:, best] - KDE_COST / rows)
    return Noise(scores, gaussian, jnp.sqrt(variance), stretch, bandwidths[best], counts)


def _locate(position: Array) -> tuple[Array, Array]:
    """The bin that holds each position, and how far through it the position lies."""
    scaled = ((position + REACH) / STEP).clip(0, BINS - 1)
    return scaled.astype(jnp.int32), scaled % 1
