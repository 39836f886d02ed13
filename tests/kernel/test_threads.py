import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import matplotlib
import numpy as np
import pytest
from mixtures import groups
from threadpoolctl import threadpool_info, threadpool_limits

from gaussmix import GaussianMixture, MixtureClustering, report
from gaussmix.fitting import search
from gaussmix.kernels import threads


def fitted_means(n_jobs=2):
    return GaussianMixture(3, n_jobs=n_jobs, n_init=1).fit(groups(sizes=30_000)[0]).means_


def wide_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(size=(3, 64))[np.arange(300) % 3])
    return MixtureClustering(n_jobs=2).fit(X).labels_


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_results_do_not_depend_on_the_thread_count(dtype):
    X = groups(sizes=30_000, widths=3)[0].astype(dtype)
    one, *others = (GaussianMixture(3, n_jobs=jobs).fit(X) for jobs in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other.covariances_, one.covariances_)
        np.testing.assert_array_equal(other.history_, one.history_)
        np.testing.assert_array_equal(other.predict_proba(X), one.predict_proba(X))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("job", [fitted_means, wide_labels])
def test_a_forked_child_can_use_threads(job):
    expected = job()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(job).get(120), expected)


def test_limits_from_threadpoolctl_and_joblib_are_respected():
    with threadpool_limits(1):
        assert threads.thread_count(None) == 1
        assert threads.thread_count(3) == 3
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(threads.thread_count)(None)]) == [1]


def test_an_error_in_any_item_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda item: 1 / (item - 40), range(64), 3)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize("rows", [500, 200_000])
def test_ctrl_c_stops_an_endless_fit(rows):
    script = f"""
import signal, numpy as np, gaussmix
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=({rows}, 4))
model = gaussmix.GaussianMixture(4, n_init=1, tol=1e9).fit(X)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
model.set_params(tol=0, max_iter=10**12).fit(X)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=240
    )
    assert "KeyboardInterrupt" in result.stderr
    assert result.returncode in (-signal.SIGINT, 130, 1)


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, gaussmix.cli; print({'numba', 'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_nested_run_takes_the_idle_threads_and_no_more():
    meeting, busy, counts = threading.Barrier(3, timeout=30), [], []

    def inner(_):
        busy.append(1)
        time.sleep(0.001)
        counts.append(len(busy))
        busy.pop()

    with threads.team(3):
        threads.run(lambda _: threads.run(inner, range(8)), range(5))
        threads.run(lambda _: threads.run(lambda _: meeting.wait(), range(3)), range(1))
    assert len(counts) == 40
    assert max(counts) <= 3


def test_jobs_run_together_unless_the_work_is_small():
    meeting = threading.Barrier(2, timeout=30)
    with threads.team(2):
        with threads.only_if(False):
            alone = threads.together(*[lambda: time.sleep(0.01) or threading.get_ident()] * 4)
        with threads.only_if(True):
            assert sorted(threads.together(meeting.wait, meeting.wait)) == [0, 1]
    assert alone == [threading.get_ident()] * 4


def test_fits_in_threads_leave_the_limits_of_blas_as_they_were():
    fitted_means()
    before = threadpool_info(), threads.thread_count(None)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fitted_means, [1, 2, None, 1, None, 2]))
    assert (threadpool_info(), threads.thread_count(None)) == before


def test_a_large_search_depends_on_neither_threads_nor_units():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.normal(0, 1.5, (12, 16))[rng.integers(12, size=30_000)])
    one, other = (GaussianMixture(12, n_jobs=jobs).fit(X) for jobs in (1, 3))
    np.testing.assert_array_equal(other.means_, one.means_)
    for scale, offset in (1, 1e9), (1e40, 0), (1e-50, 0):
        score = GaussianMixture(12).fit(rows := scale * X + offset).score(rows)
        assert score + 16 * np.log(scale) == pytest.approx(one.score(X), abs=1e-3)


def test_float32_is_not_used_where_it_would_blur_a_group():
    X = np.random.default_rng(0).normal(size=(9000, 2))
    assert search._suit_float32(X)
    assert not search._suit_float32(X + 1e8 * (np.arange(9000) < 4000)[:, None])


def test_reports_in_threads_are_alike_and_change_no_settings():
    model = GaussianMixture(3).fit(X := groups(sizes=60)[0])
    alone, before = report(model, X).html, dict(matplotlib.rcParams.copy())
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: report(model, X).html, range(3))) == {alone}
    assert dict(matplotlib.rcParams.copy()) == before
