"""Cooperative threads whose interleaving is determined by a seed. They can switch at each I/O operation."""

import collections
from concurrent import futures

from greenlet import getcurrent, greenlet


class Thread(greenlet):
    process = None


def get_current_process():
    return getcurrent().process


class Scheduler:
    def __init__(self, random):
        self._random, self._main_greenlet = random, getcurrent()
        self._predicates_by_thread = {}
        self._switch_probability = random.choice([0.02, 0.1, 0.3, 1.0])

    def start_thread(self, function, process):
        thread = Thread(function, self._main_greenlet)
        thread.process = process
        self._predicates_by_thread[thread] = None

    def run_threads(self):
        """Return when every thread has ended."""
        while self._predicates_by_thread:
            runnable_threads = [
                thread
                for thread, predicate in self._predicates_by_thread.items()
                if not thread.process.is_suspended and (predicate is None or predicate())
            ]
            assert runnable_threads, "deadlock: every thread is blocked"
            thread = self._random.choice(runnable_threads)
            del self._predicates_by_thread[thread]
            thread.switch()

    def offer_switch(self):
        if self._predicates_by_thread and self._random.random() < self._switch_probability:
            self.wait_until(None)

    def wait_until(self, predicate):
        self._predicates_by_thread[getcurrent()] = predicate
        self._main_greenlet.switch()


class Future(futures.Future):
    def __init__(self, scheduler):
        super().__init__()
        self._scheduler = scheduler

    def result(self, timeout=None):
        self._wait_until_done()
        return super().result()

    def exception(self, timeout=None):
        self._wait_until_done()
        return super().exception()

    def _wait_until_done(self):
        if not self.done():
            self._scheduler.wait_until(self.done)


class Executor(futures.Executor):
    """Equivalent to ThreadPoolExecutor: first in, first out, on at most `max_workers` threads."""

    def __init__(self, scheduler, process, max_workers):
        self._scheduler, self._process, self._max_workers = scheduler, process, max_workers
        self._tasks, self._worker_count, self._is_shut_down = collections.deque(), 0, False

    def submit(self, function, /, *arguments, **keywords):
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        future = Future(self._scheduler)
        self._tasks.append((future, function, arguments, keywords))
        if self._worker_count < self._max_workers:
            self._worker_count += 1
            self._scheduler.start_thread(self._run_tasks, self._process)
        return future

    def shutdown(self, wait=True, *, cancel_futures=False):
        self._is_shut_down = True
        while cancel_futures and self._tasks:
            self._tasks.pop()[0].cancel()
        if wait and self._worker_count:
            self._scheduler.wait_until(lambda: not self._worker_count)

    def _run_tasks(self):
        while self._tasks:
            future, function, arguments, keywords = self._tasks.popleft()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(function(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)
        self._worker_count -= 1
