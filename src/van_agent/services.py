"""The wiring: builds each mode from its parts, on first use. Nothing else receives this object."""

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self

from van_agent.bucket.bucket import Bucket
from van_agent.bucket.client import create_s3_client
from van_agent.bucket.store import Store
from van_agent.commands.cancellation import Cancellation
from van_agent.commands.health.machine import MachineHealth
from van_agent.commands.health.queue import QueueHealth
from van_agent.commands.health.results import run_checks
from van_agent.commands.inspection.bucket_sources import BucketSources
from van_agent.commands.inspection.inspector import Inspector
from van_agent.commands.inspection.local_sources import LocalSources
from van_agent.commands.name_check import check_name_rules
from van_agent.commands.pause import pause_transmission, resume_transmission
from van_agent.commands.preflight import ConnectionCheck
from van_agent.commands.queue_preview import QueuePreview
from van_agent.commands.release import Release
from van_agent.commands.resolution import Resolver
from van_agent.commands.schedule import write_tasks
from van_agent.commands.statement.builder import StatementBuilder
from van_agent.commands.statement.command import deliver_statement
from van_agent.commands.statement.envelope_listing import EnvelopeListing
from van_agent.commands.statement.envelope_rows import EnvelopeRows
from van_agent.commands.statement.gaps import ReadErrorCollector
from van_agent.commands.statement.local_rows import LocalRows
from van_agent.commands.statement.proof import ProofChecker
from van_agent.commands.statement.queue_rows import QueueRows
from van_agent.commands.verification import CopyHasher
from van_agent.config.loader import Configuration
from van_agent.config.settings import SECONDS_PER_DAY, AgentSettings, StorageSettings
from van_agent.cycle.circuit_breaker import CircuitBreaker
from van_agent.cycle.inbound.archiver import RetornoArchiver
from van_agent.cycle.inbound.collector import InboundCollector
from van_agent.cycle.inbound.manifests import ManifestRepository
from van_agent.cycle.inbound.missing import MissingRetornoDetector
from van_agent.cycle.inbound.provenance import ProvenanceTracker
from van_agent.cycle.inbound.uploader import RetornoUploader
from van_agent.cycle.notices import StopNotices
from van_agent.cycle.observer import RunObserver
from van_agent.cycle.outbound.candidate import AdmissionPolicy
from van_agent.cycle.outbound.claims import ClaimManager
from van_agent.cycle.outbound.holds import HoldTracker
from van_agent.cycle.outbound.interrupted import InterruptedSendInspector
from van_agent.cycle.outbound.loader import CandidateLoader
from van_agent.cycle.outbound.mover import RemessaMover
from van_agent.cycle.outbound.prefetcher import Prefetcher
from van_agent.cycle.outbound.publisher import DecisionPublisher
from van_agent.cycle.outbound.queue import OutboundQueue
from van_agent.cycle.outbound.recorder import OutcomeRecorder
from van_agent.cycle.outbound.sender import Sender
from van_agent.cycle.outbound.settler import Settler
from van_agent.cycle.outbox import Outbox
from van_agent.cycle.reception import ReceptionCycle
from van_agent.cycle.recovery import InterruptedSendRecovery, Recovery
from van_agent.cycle.reporter import Reporter
from van_agent.cycle.tasks import BackgroundTasks
from van_agent.cycle.transmission import TransmissionCycle
from van_agent.domain.request import Request
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Ledger
from van_agent.messages.health import HealthSubject
from van_agent.spool.spool import Spool
from van_agent.stcp.client import StcpClient
from van_agent.system.clock import Deadline

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

# Enough to hide the bucket's round trips. More threads would only compete for the interpreter.
THREADS_PER_EXECUTOR = 25
# A statement's downloads are limited by the processor, and each thread's buffers add to its peak memory.
STATEMENT_THREADS = 8


class Services:
    """A context manager, whose exit stops the executors. The keyword arguments are the simulator's seams."""

    def __init__(
        self,
        request: Request,
        configuration: Configuration,
        reporter: Reporter,
        *,
        create_client: Callable[[StorageSettings], S3Client] | None = None,
        create_executor: Callable[[int], Executor] = ThreadPoolExecutor,
    ) -> None:
        self.request, self.configuration, self.reporter = request, configuration, reporter
        self._create_client, self._create_executor = create_client, create_executor
        self._exit_stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    # Modes

    def run_transmission(self) -> None:
        ledger, reporter, holds = self.ledger, self.reporter, HoldTracker(self.ledger.incidents, self.reporter)
        publisher = DecisionPublisher(
            self.bucket.keys,
            self.bucket.remessas,
            self.bucket.envelopes,
            self.claim_manager,
            ledger.incidents,
            self.mover,
            self.outbox,
        )
        inspector = InterruptedSendInspector(self.spool.log, self.spool.take_snapshot)
        settler = Settler(
            self.policy, self.bucket.keys, self.spool.outbound, inspector, publisher, self.tasks, reporter
        )
        prefetcher = Prefetcher(self.loader, self.bucket.content_index, self.spool.outbound, self.start_executor())

        def open_queue(listing: Mapping[str, ObjectMetadata]) -> OutboundQueue:
            snapshot = self.spool.take_queue_snapshot(listing)
            return OutboundQueue(
                listing,
                snapshot,
                loader=self.loader,
                settler=settler,
                holds=holds,
                prefetcher=prefetcher,
                tasks=self.tasks,
                reporter=reporter,
            )

        TransmissionCycle(
            max_batch_size=self.settings.batch_size,
            deadline=Deadline(self.settings.cycle_timeout_seconds),
            recovery=self.recovery,
            interrupted_sends=InterruptedSendRecovery(
                ledger.remessas, self.loader, settler, self.breaker, self.spool.take_snapshot, reporter
            ),
            objects=self.bucket.remessas,
            open_queue=open_queue,
            holds=holds,
            pause=ledger.pause,
            breaker=self.breaker,
            sender=Sender(
                self.bucket.remessas,
                self.bucket.content_index,
                self.claim_manager,
                ledger.pause,
                self.spool.outbound,
                self.executor,
                reporter,
            ),
            client=self.client,
            observer=self.observer,
            recorder=OutcomeRecorder(self.bucket.keys, self.outbox, self.tasks, reporter),
            tasks=self.tasks,
            notices=self.notices,
        ).run_cycle()

    def run_reception(self) -> None:
        ledger, reporter, spool, archiver = self.ledger, self.reporter, self.spool.inbound, self.archiver
        if not (spool and archiver):
            raise ValueError("reception needs ReceptionSettings")
        tracker = ProvenanceTracker(self.spool.log, ledger.checkpoint, reporter)
        missing = MissingRetornoDetector(spool, ledger.retornos, ledger.incidents, reporter)
        manifests = ManifestRepository(tracker, missing)
        ReceptionCycle(
            deadline=Deadline(self.settings.cycle_timeout_seconds),
            recovery=self.recovery,
            spool=spool,
            tracker=tracker,
            collector=InboundCollector(spool, tracker, manifests, missing, reporter),
            manifests=manifests,
            store=self.bucket.store,
            breaker=self.breaker,
            client=self.client,
            observer=self.observer,
            uploader=RetornoUploader(
                self.bucket.keys,
                self.bucket.retornos,
                self.bucket.envelopes,
                ledger.retornos,
                spool,
                archiver,
                self.outbox,
                self.executor,
                reporter,
            ),
            notices=self.notices,
            reporter=reporter,
        ).run_cycle()

    def check_connection(self) -> None:
        self.check_name_rules()
        ConnectionCheck(
            self.breaker, self.client, self.observer, self.spool.log, self.ledger.pause, self.reporter
        ).check_connection()

    def check_health(self) -> None:
        machine = MachineHealth(
            self.policy.claim_timeout,
            self.configuration.directories,
            self.ledger,
            self.breaker,
            self.notices,
            self.spool.outbound,
            self.spool.inbound,
            self.spool.log,
            self.reporter,
        )
        queue = QueueHealth(
            self.request.config_path,
            self.policy,
            self.bucket.keys,
            self.bucket.store,
            self.bucket.remessas,
            self.preview,
            self.ledger.incidents,
            self.executor,
            self.reporter,
        )
        run_checks(
            [*machine.list_checks(), (HealthSubject.NAME_RULES, self.check_name_rules), *queue.list_checks()],
            self.reporter,
        )

    def check_name_rules(self) -> None:
        check_name_rules(self.policy, self.ledger.remessas, self.reporter)

    def inspect_file(self) -> None:
        local = LocalSources(
            self.bucket.keys,
            self.ledger,
            self.spool.outbound,
            self.spool.inbound,
            self.spool.log,
            self.spool.take_snapshot,
        )
        bucket = BucketSources(
            self.bucket.keys, self.bucket.store, self.bucket.envelopes, self.bucket.claims, self.ledger.remessas
        )
        Inspector(local, bucket, CopyHasher(self.bucket.store), self.reporter).inspect_file(self.request.names[0])

    def deliver_statement(self) -> None:
        keys, ledger, reporter = self.bucket.keys, self.ledger, self.reporter
        executor = self.start_executor(STATEMENT_THREADS)
        tracker, hasher = ReadErrorCollector(reporter), CopyHasher(self.bucket.store)
        listing = EnvelopeListing(keys, self.bucket.store, ledger.remessas)
        builder = StatementBuilder(
            ledger,
            QueueRows(self.policy, keys, self.bucket.remessas, self.preview, tracker, reporter),
            EnvelopeRows(keys, listing, self.bucket.envelopes, ledger.outbox, tracker, executor, reporter),
            LocalRows(keys, ledger, self.spool.inbound, tracker),
            ProofChecker(
                self.bucket.claims,
                ledger,
                self.spool.inbound,
                self.spool.take_snapshot,
                hasher,
                tracker,
                executor,
                reporter,
            ),
            tracker,
        )
        deliver_statement(self.request, builder, reporter)

    def pause_transmission(self) -> None:
        pause_transmission(self.request.reason, self.ledger, self.reporter)

    def resume_transmission(self) -> None:
        resume_transmission(self.request.reason, self.ledger, self.breaker, self.reporter)

    def cancel_remessas(self) -> None:
        Cancellation(
            self.bucket.keys,
            self.bucket.remessas,
            self.bucket.envelopes,
            self.loader,
            self.claim_manager,
            self.ledger.decisions,
            self.ledger.incidents,
            self.spool.log,
            self.spool.take_snapshot,
            self.reporter,
        ).cancel_remessas(self.request.names, self.request.reason)

    def release_remessas(self) -> None:
        Release(
            self.policy,
            self.bucket.remessas,
            self.preview,
            self.ledger.incidents,
            self.ledger.pause,
            self.breaker,
            self.reporter,
        ).release_remessas(self.request.names, self.request.reason)

    def resolve_incidents(self) -> None:
        resolver = Resolver(self.ledger.incidents, self.spool.take_snapshot, self.reporter)
        resolver.resolve_incidents(self.request.names, self.request.resolution, self.request.reason)

    def write_tasks(self) -> None:
        write_tasks(
            self.request, self.settings.task_timeout_seconds, self.configuration.environment_names, self.reporter
        )

    # Settings

    @property
    def settings(self) -> AgentSettings:
        if not isinstance(self.configuration.settings, AgentSettings):
            raise TypeError(f"mode {self.request.mode!r} did not load AgentSettings")
        return self.configuration.settings

    @property
    def storage(self) -> StorageSettings:
        if not self.configuration.storage:
            raise TypeError(f"mode {self.request.mode!r} did not load StorageSettings")
        return self.configuration.storage

    @cached_property
    def policy(self) -> AdmissionPolicy:
        settings = self.settings
        return AdmissionPolicy(
            name_pattern=settings.name_pattern,
            max_name_length=settings.name_max_length or None,
            max_queue_age=timedelta(seconds=settings.max_queue_age_seconds) or None,
            release_lifetime=timedelta(seconds=settings.max_queue_age_seconds or SECONDS_PER_DAY),
            claim_timeout=timedelta(seconds=settings.task_timeout_seconds),
        )

    # The machine

    def start_executor(self, thread_count: int = THREADS_PER_EXECUTOR) -> Executor:
        executor = self._create_executor(thread_count)
        self._exit_stack.callback(executor.shutdown, cancel_futures=True)
        return executor

    @cached_property
    def executor(self) -> Executor:
        """For the work that the main thread waits for, which must not queue behind prefetching or the outbox."""
        return self.start_executor()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger((self.configuration.settings or self.settings).ledger_dir)

    @cached_property
    def spool(self) -> Spool:
        return Spool(self.settings)

    @cached_property
    def client(self) -> StcpClient:
        return StcpClient(self.settings)

    # The bucket

    @cached_property
    def bucket(self) -> Bucket:
        store = Store(lambda: (self._create_client or create_s3_client)(self.storage), self.storage.bucket)
        return Bucket(store, self.storage.key_layout)

    # Steps that several modes share

    @cached_property
    def tasks(self) -> BackgroundTasks:
        return BackgroundTasks(self.start_executor(), self.reporter)

    @cached_property
    def breaker(self) -> CircuitBreaker:
        return CircuitBreaker(self.ledger.breaker, self.reporter)

    @cached_property
    def observer(self) -> RunObserver:
        return RunObserver(self.spool.log, self.ledger.incidents, self.reporter)

    @cached_property
    def notices(self) -> StopNotices:
        return StopNotices(self.bucket.remessas, self.loader, self.ledger.pause, self.executor, self.reporter)

    @cached_property
    def mover(self) -> RemessaMover:
        return RemessaMover(self.bucket.remessas, self.ledger.incidents, self.spool.take_snapshot)

    @cached_property
    def archiver(self) -> RetornoArchiver | None:
        return (
            RetornoArchiver(self.spool.inbound, self.ledger.retornos, self.ledger.incidents)
            if self.spool.inbound
            else None
        )

    @cached_property
    def outbox(self) -> Outbox:
        ledger = self.ledger
        return Outbox(
            ledger.outbox, ledger.remessas, ledger.incidents, self.bucket.envelopes, self.mover, self.archiver
        )

    @cached_property
    def recovery(self) -> Recovery:
        return Recovery(self.spool.outbound, self.ledger.remessas, self.outbox, self.tasks, self.reporter)

    @cached_property
    def claim_manager(self) -> ClaimManager:
        return ClaimManager(self.bucket.claims, self.ledger.remessas)

    @cached_property
    def loader(self) -> CandidateLoader:
        return CandidateLoader(
            self.policy,
            self.bucket.keys,
            self.bucket.remessas,
            self.bucket.envelopes,
            self.bucket.claims,
            self.bucket.content_index,
            self.ledger.remessas,
            self.ledger.outbox,
            self.ledger.decisions,
        )

    @cached_property
    def preview(self) -> QueuePreview:
        return QueuePreview(self.loader, self.spool.take_snapshot, self.executor)
