"""Opens the ledger, the bucket, the spool and the executors, each on first use."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from van_agent.bucket.bucket import Bucket
from van_agent.bucket.client import create_s3_client, get_root_certificates_path
from van_agent.bucket.store import Store
from van_agent.config.loader import Configuration
from van_agent.config.settings import AgentSettings, StorageSettings
from van_agent.cycle.outbound.loader import Machine
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import Executors
from van_agent.domain.events import AgentError
from van_agent.domain.request import Request
from van_agent.ledger.ledger import Ledger
from van_agent.messages import common
from van_agent.spool.spool import Spool
from van_agent.system.lock import LockTimeoutError

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client


class LockBusyError(AgentError):
    """Another run of the agent held the lock for the whole wait."""


class Services(contextlib.ExitStack):
    """What a mode receives. Its exit releases what it opened. The keyword arguments are the simulator's seams."""

    def __init__(
        self,
        request: Request,
        configuration: Configuration,
        reporter: Reporter,
        *,
        create_client: Callable[[StorageSettings], S3Client] | None = None,
        create_executor: Callable[[int], Executor] = ThreadPoolExecutor,
    ) -> None:
        super().__init__()
        self.request, self.configuration, self.reporter = request, configuration, reporter
        # If so, there are no settings, ledger or spool.
        self.is_bucket_only = configuration.is_bucket_only
        self.executors, self._create_client = Executors(create_executor), create_client
        self.callback(self.executors.stop_executors)

    def copy_root_certificates(self) -> None:
        """botocore reads the CA file for each new connection, so it gets a copy that no upgrade can replace."""
        storage = self.configuration.storage
        if not storage or self._create_client or (storage.endpoint or "").startswith("http:"):
            return
        # In botocore's own order of precedence.
        source = storage.ca_bundle or os.environ.get("AWS_CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE")
        with contextlib.suppress(OSError):  # The original still serves.
            directory = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            path = shutil.copyfile(source or get_root_certificates_path(), os.path.join(directory, "ca.pem"))
            self.configuration.storage = storage.model_copy(update={"ca_bundle": path})

    @property
    def machine(self) -> Machine | None:
        """None if the mode has only the bucket, or only the bucket and the ledger."""
        has_settings = isinstance(self.configuration.settings, AgentSettings)
        return Machine(self.settings, self.ledger, self.spool) if has_settings else None

    @property
    def settings(self) -> AgentSettings:
        if not isinstance(self.configuration.settings, AgentSettings):
            raise TypeError(f"mode {self.request.mode!r} did not load AgentSettings")
        return self.configuration.settings

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger((self.configuration.settings or self.settings).ledger_dir)

    @cached_property
    def spool(self) -> Spool:
        return Spool(self.settings)

    @cached_property
    def bucket(self) -> Bucket:
        if not (storage := self.configuration.storage):
            raise TypeError(f"mode {self.request.mode!r} did not load StorageSettings")
        store = Store(lambda: (self._create_client or create_s3_client)(storage), storage.bucket)
        return Bucket(store, storage.key_layout, None if self.is_bucket_only else self.ledger.waiting)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        timeout_seconds = self.settings.lock_wait_seconds
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.ledger.lock.acquire_lock(timeout_seconds))
            except LockTimeoutError:
                raise LockBusyError(common.LOCK_TIMEOUT.fill_template(seconds=timeout_seconds)) from None
            yield
