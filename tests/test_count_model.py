"""Each step of learning the count model, against a slow calculation that shares no code with it."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import scadroit as sa
from scadroit._blocks.block import as_block
from scadroit._model import denoising
from scadroit._model.adaptation import gauss_newton_step
from scadroit._model.closure import log_scales
from scadroit._model.count_model import CountModel
from scadroit._model.lookalikes import split_variances
from scadroit._model.platform import fit_platform
from scadroit._model.row_fit import RowModel
from scadroit._model.settings import Settings
from scadroit._reference.profiles import Profiles, measured_profiles
from scadroit._storage.references import read_reference

seeds = st.integers(0, 10**6)


def exact(shares):
    shares = np.asarray(shares, np.float32)
    return Profiles(np.arange(shares.shape[1]), shares, 0 * shares, np.zeros(shares.shape[1]))


@given(seeds)
def test_denoising_weighs_and_shrinks_as_normal_densities_do(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(4, 4))
    covariance, deviations = root @ root.T + 0.1 * np.eye(4), rng.normal(size=(4, 30)) * rng.lognormal(0, 1, 30)
    mixture = rng.dirichlet(np.ones(len(denoising._SCALES)))[:, None]
    _, vectors, rotated, precisions, posterior = denoising._scale_posterior(covariance, mixture, deviations)

    priors = [scale * covariance for scale in denoising._SCALES]
    weights = mixture * [stats.multivariate_normal(cov=prior + np.eye(4)).pdf(deviations.T) for prior in priors]
    weights /= weights.sum(axis=0)
    means = sum(
        w * (prior @ np.linalg.solve(prior + np.eye(4), deviations)) for w, prior in zip(weights, priors, strict=True)
    )
    np.testing.assert_allclose(posterior, weights, atol=1e-6)
    np.testing.assert_allclose(vectors @ (rotated * ((1 - precisions).T @ posterior)), means, atol=1e-5)


def test_denoised_profiles_are_closer_to_the_truth_and_know_their_error():
    means = toy.profiles("ABCDEF") / 5
    means.iloc[:, 120:] = means.iloc[0, 120:].to_numpy()  # most genes are the same in all types
    reference = read_reference(sa.tl.adroit_reference(toy.cells(means, 12), "cell_type", copy=True), "adroit")
    measured = measured_profiles(reference, np.arange(toy.N_GENES))
    denoised, truth = (
        denoising.denoise(reference, measured, Settings()),
        means.div(means.sum(axis=1), axis=0).to_numpy(),
    )
    before, after = (np.mean((np.sqrt(found.shares) - np.sqrt(truth)) ** 2) for found in (measured, denoised))
    assert after < 0.7 * before
    assert 0.5 < np.median(abs(denoised.shares - truth) / np.sqrt(denoised.variances)) / stats.norm.ppf(0.75) < 1.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sd", [0.3, 1])
def test_the_platform_fit_is_the_student_t_optimum(seed, sd):
    rng, shares = np.random.default_rng(seed), toy.profiles().to_numpy() / 2000
    totals = 1e9 * np.array([0.5, 0.3, 0.2]) @ shares * np.exp(sd * rng.standard_t(8, toy.N_GENES))
    weights = rng.uniform(0.2, 1, toy.N_GENES)
    found = fit_platform(totals, exact(shares), weights, Settings(stray_cv=0))

    def loss(x):
        return -weights @ stats.t.logpdf(np.log(totals / (np.exp(x[:3]) @ shares)), 8, scale=np.exp(x[3]))

    best = np.exp(optimize.minimize(loss, np.log([3e8, 3e8, 3e8, 1])).x)
    np.testing.assert_allclose(found.amounts, best[:3], rtol=0.01)
    assert found.variance == pytest.approx(best[3] ** 2, rel=0.03)


@given(seeds, st.integers(1, 5))
def test_the_adaptation_step_solves_each_gene_s_equations(seed, n_types):
    rng = np.random.default_rng(seed)
    x, weights, slopes = rng.gamma(0.5, 2, (15, n_types)), rng.random((15, 7)), rng.random((n_types, 7))
    precision, gradient = np.linalg.inv(0.3 + np.diag(rng.uniform(0.05, 1, n_types))), rng.normal(size=(n_types, 7))
    step = gauss_newton_step(x, weights, slopes, precision, gradient, n_types + 1)
    for gene in range(7):
        design = x * slopes[:, gene]
        expected = np.linalg.solve(design.T * weights[:, gene] @ design + precision, gradient[:, gene])
        np.testing.assert_allclose(step[:, gene], expected, atol=1e-5)


def test_row_totals_correct_the_scales_only_if_the_rows_differ():
    rng, errors = np.random.default_rng(0), np.array([0.5, 0, -0.5])
    for concentration, expected in [(1, errors), (1e7, 0 * errors)]:
        shares = rng.dirichlet(np.full(3, concentration), 200)
        found = log_scales(shares * np.exp(-errors), np.ones(200), np.ones(200), np.eye(3), 0.002, Settings())
        np.testing.assert_allclose(found - found.mean(), expected, atol=0.03)


def test_a_split_s_variance_is_that_of_counting_and_grows_with_the_platform():
    shares = toy.profiles().to_numpy() / 2000
    shares[1] = shares[0] * np.random.default_rng(0).lognormal(0, 0.3, toy.N_GENES)
    counting, platform = split_variances(exact(shares), 5000, 0.5, Settings(profile_cv=0))
    information = 5000 * np.sum((shares[0] - shares[1]) ** 2 / shares[:2].mean(axis=0))
    assert counting[0, 1] == pytest.approx(1 / information, rel=0.05)
    assert platform[0, 1] > 0.01 > 10 * platform[0, 2]
    assert not split_variances(exact(shares), 5000, 0, Settings())[1].any()


def test_a_surcharge_chooses_between_lookalikes_and_does_not_shrink_the_chosen():
    shares, ones = (toy.profiles().to_numpy() / 2000).astype(np.float32)[[0, 0, 2]], np.ones(toy.N_GENES, np.float32)
    block = as_block(np.array([[3000, 0, 1000]]) @ shares, np.arange(1))
    model = CountModel(RowModel(shares, ones, 0 * ones, 0, False), np.eye(3), np.ones(3) / 3, np.zeros(3), 0.5)
    amounts = replace(model, surcharges=np.array([0.1, 0.3, 0.1])).solve(block)
    np.testing.assert_allclose(amounts, [[3000, 0, 1000]], atol=5)
    np.testing.assert_allclose(model.take(np.array([1, 2])).solve(block), [[3000, 1000]], atol=5)
