import math
import multiprocessing
import threading
import time
import warnings

import pytest

from tsvq_codec.errors import UsageError
from tsvq_codec.threads import cpu_quota, local_workers, thread_count, thread_map


def test_results_keep_their_order_through_nested_calls():
    def row(y):
        return thread_map(lambda x: 10 * y + x, range(5), 3)

    assert thread_map(row, range(4), 3) == [[10 * y + x for x in range(5)] for y in range(4)]


def test_the_first_item_that_fails_gives_the_error():
    second_failed = threading.Event()

    def fail(index):
        second_failed.set() if index else second_failed.wait(10)
        raise ValueError(index)

    with pytest.raises(ValueError, match="0"):
        thread_map(fail, range(50), 2)


def meet():
    barrier = threading.Barrier(2, timeout=10)
    return sorted(thread_map(lambda _: barrier.wait(), range(2), 2))


def test_items_run_side_by_side_also_after_a_fork():
    assert meet() == [0, 1]
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=meet)
        child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("threads", [-1, 1.5, "2"])
def test_a_thread_count_is_a_whole_number(threads):
    with pytest.raises(UsageError, match="threads"):
        thread_count(threads)


def test_workers_draw_items_lazily_and_keep_to_their_threads():
    drawn, running, most = [], set(), []

    def items():
        for number in range(40):
            drawn.append(number)
            yield number

    def job(number):
        running.add(number)
        time.sleep(0.002)
        most.append(len(running))
        running.remove(number)
        return -number

    with local_workers(3, 40) as workers:
        results = workers.map(job, items())
        assert [next(results) for _ in range(10)] == [-number for number in range(10)]
        assert len(drawn) == 10 + workers.ahead
    assert not running
    assert 2 <= max(most) <= 3


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, 0.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n0::/",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_the_cpu_quota_is_the_least_of_the_control_groups(tmp_path, membership, files, cores):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path / "membership", tmp_path) == cores


def test_the_default_thread_count_follows_the_quota(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr("tsvq_codec.threads.cpu_quota", lambda: 2.5)
    assert (thread_count(None), thread_count(8)) == (3, 8)
