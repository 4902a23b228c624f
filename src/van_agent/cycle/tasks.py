"""The thread pools, and the per-file work that overlaps the client's runs."""

import collections
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, Future

from van_agent.cycle.reporter import Reporter

type Task = Callable[[], object]
type Section = contextlib.AbstractContextManager[None]

# Enough to hide the bucket's round trips. More threads would only compete for the interpreter.
THREADS_PER_EXECUTOR = 25


class Executors:
    """Separate pools, so that the work which the main thread waits for never queues behind the rest."""

    def __init__(self, create_executor: Callable[[int], Executor]) -> None:
        self._create_executor, self._exit_stack = create_executor, contextlib.ExitStack()
        self.foreground = self.start_executor()
        self.background = self.start_executor()
        self.prefetch = self.start_executor()

    def start_executor(self, thread_count: int = THREADS_PER_EXECUTOR) -> Executor:
        executor = self._create_executor(thread_count)
        self._exit_stack.callback(executor.shutdown, cancel_futures=True)
        return executor

    def stop_executors(self) -> None:
        self._exit_stack.close()


class BackgroundTasks:
    """Runs tasks concurrently, and displays their events in the order in which the tasks were added."""

    def __init__(self, executor: Executor, reporter: Reporter) -> None:
        self._executor, self._reporter = executor, reporter
        self._unstarted: list[tuple[Section, str, str, Task]] = []
        self._reserved_sections: dict[str, Section] = {}
        self._futures: collections.deque[Future[None]] = collections.deque()

    def reserve_section(self, name: str) -> None:
        """Keep the current position in the output for a task about `name` that will be added later."""
        self._reserved_sections[name] = self._reporter.reserve_section()

    def release_sections(self) -> None:
        """Give up the reservations that no task took."""
        while self._reserved_sections:
            with self._reserved_sections.popitem()[1]:
                pass

    def add_task(self, name: str, task: Task, consequence: str = "") -> None:
        """`task` waits for `start_tasks`, so that it does not compete with the steps between two runs."""
        section = self._reserved_sections.pop(name, None) or self._reporter.reserve_section()
        self._unstarted.append((section, name, consequence, task))

    def start_tasks(self) -> None:
        while self._futures and self._futures[0].done():
            self._futures.popleft().result()
        self._futures.extend(self._executor.submit(self._run_task, *arguments) for arguments in self._unstarted)
        self._unstarted.clear()

    def finish_tasks(self) -> None:
        self.release_sections()
        self.wait_for_tasks()

    def wait_for_tasks(self) -> None:
        self.start_tasks()
        while self._futures:
            self._futures.popleft().result()

    def _run_task(self, section: Section, name: str, consequence: str, task: Task) -> None:
        with section, self._reporter.isolate_errors(name, consequence):
            task()
