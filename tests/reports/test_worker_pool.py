import os
from contextlib import closing
from functools import partial

import psutil
import pytest

from tissuebench.reports.worker_pool import WorkerPool


@pytest.fixture
def pool():
    with closing(WorkerPool(1)) as worker_pool:
        yield worker_pool


def get_task_process_id(pool):
    pool.submit_task("id", os.getpid)
    return pool.take_result("id")


def test_pool_without_workers_runs_a_task_in_this_process():
    assert get_task_process_id(WorkerPool(0)) == os.getpid()


def test_close_ends_the_worker(pool):
    worker_id = get_task_process_id(pool)
    pool.close()
    assert not psutil.pid_exists(worker_id)


def test_pool_continues_in_this_process_after_its_worker_dies(pool):
    worker_id = get_task_process_id(pool)
    assert worker_id != os.getpid()
    psutil.Process(worker_id).kill()
    assert [get_task_process_id(pool) for _ in range(2)] == [os.getpid()] * 2


def test_wait_returns_after_every_task(pool, tmp_path):
    for index in range(8):
        pool.run_task((tmp_path / str(index)).touch)
    pool.wait_for_tasks()
    assert len(list(tmp_path.iterdir())) == 8


def test_wait_raises_the_error_of_a_task(pool, tmp_path):
    pool.run_task(partial(os.mkdir, tmp_path / "missing" / "child"))
    with pytest.raises(FileNotFoundError):
        pool.wait_for_tasks()
