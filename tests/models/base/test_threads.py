import scs  # noqa: F401  (it loads a BLAS that has no threads)
from threadpoolctl import threadpool_info, threadpool_limits

from linfit.models.base.threads import own_threads, thread_count, thread_map


def blas_threads():
    libraries = [library for library in threadpool_info() if library["user_api"] == "blas"]
    return {library["num_threads"] for library in libraries if library.get("threading_layer") != "disabled"}


def test_work_on_a_pool_thread_does_not_fan_out_again():
    def inner_count(_):
        with own_threads():
            return thread_count()

    with threadpool_limits(2, "blas"), own_threads(2):
        assert list(thread_map(inner_count, range(4))) == [1] * 4


def test_blas_gets_its_threads_back_when_the_last_fit_ends():
    with threadpool_limits(2, "blas"):
        with own_threads():
            with own_threads():
                assert (blas_threads(), thread_count()) == ({1}, 2)
            assert blas_threads() == {1}
        assert blas_threads() == {2}
