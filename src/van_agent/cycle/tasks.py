"""Per-file work that overlaps the client's runs."""

import collections
import contextlib
from collections.abc import Callable
from concurrent.futures import Executor, Future

from van_agent.cycle.reporter import Reporter

type Task = Callable[[Reporter], object]
type Section = contextlib.AbstractContextManager[Reporter]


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
        self._futures.extend(self._executor.submit(_run_task, *arguments) for arguments in self._unstarted)
        self._unstarted.clear()

    def finish_tasks(self) -> None:
        self.release_sections()
        self.start_tasks()
        while self._futures:
            self._futures.popleft().result()


def _run_task(section: Section, name: str, consequence: str, task: Task) -> None:
    with section as reporter, reporter.isolate_errors(name, consequence):
        task(reporter)
