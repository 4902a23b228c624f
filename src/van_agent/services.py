"""The wiring: builds each mode from its parts, on first use. Nothing else receives this object."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Self

from van_agent.bucket.client import create_s3_client
from van_agent.bucket.envelopes import EnvelopeRepository
from van_agent.bucket.queue import RemessaObjects
from van_agent.bucket.retornos import RetornoObjects
from van_agent.bucket.shared_records import ClaimRepository, ContentIndex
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
from van_agent.domain.keys import KeyLayout
from van_agent.domain.request import Request
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.ledger import Ledger
from van_agent.messages.health import HealthSubject
from van_agent.spool.inbound import InboundSpool
from van_agent.spool.outbound import OutboundSpool
from van_agent.spool.snapshot import SpoolSnapshot
from van_agent.stcp.client import StcpClient
from van_agent.stcp.log import TransferLog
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
            self.keys, self.objects, self.envelopes, self.claim_manager, ledger.incidents, self.mover, self.outbox
        )
        inspector = InterruptedSendInspector(self.log, self.take_snapshot)
        settler = Settler(self.policy, self.keys, self.outbound, inspector, publisher, self.tasks, reporter)
        prefetcher = Prefetcher(self.loader, self.content_index, self.outbound, self.start_executor())

        def open_queue(listing: Mapping[str, ObjectMetadata]) -> OutboundQueue:
            snapshot = self.take_snapshot(listing, min((item.modified for item in listing.values()), default=None))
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
                ledger.remessas, self.loader, settler, self.breaker, self.take_snapshot, reporter
            ),
            objects=self.objects,
            open_queue=open_queue,
            holds=holds,
            pause=ledger.pause,
            breaker=self.breaker,
            sender=Sender(
                self.objects,
                self.content_index,
                self.claim_manager,
                ledger.pause,
                self.outbound,
                self.executor,
                reporter,
            ),
            client=self.client,
            observer=self.observer,
            recorder=OutcomeRecorder(self.keys, self.outbox, self.tasks, reporter),
            tasks=self.tasks,
            notices=self.notices,
        ).run_cycle()

    def run_reception(self) -> None:
        ledger, reporter, spool, archiver = self.ledger, self.reporter, self.inbound, self.archiver
        if not (spool and archiver):
            raise ValueError("reception needs ReceptionSettings")
        tracker = ProvenanceTracker(self.log, ledger.checkpoint, reporter)
        missing = MissingRetornoDetector(spool, ledger.retornos, ledger.incidents, reporter)
        manifests = ManifestRepository(tracker, missing)
        ReceptionCycle(
            deadline=Deadline(self.settings.cycle_timeout_seconds),
            recovery=self.recovery,
            spool=spool,
            tracker=tracker,
            collector=InboundCollector(spool, tracker, manifests, missing, reporter),
            manifests=manifests,
            store=self.store,
            breaker=self.breaker,
            client=self.client,
            observer=self.observer,
            uploader=RetornoUploader(
                self.keys,
                RetornoObjects(self.store, self.keys),
                self.envelopes,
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
            self.breaker, self.client, self.observer, self.log, self.ledger.pause, self.reporter
        ).check_connection()

    def check_health(self) -> None:
        machine = MachineHealth(
            self.policy.claim_timeout,
            self.configuration.directories,
            self.ledger,
            self.breaker,
            self.notices,
            self.outbound,
            self.inbound,
            self.log,
            self.reporter,
        )
        queue = QueueHealth(
            self.request.config_path,
            self.policy,
            self.keys,
            self.store,
            self.objects,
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
        local = LocalSources(self.keys, self.ledger, self.outbound, self.inbound, self.log, self.take_snapshot)
        bucket = BucketSources(self.keys, self.store, self.envelopes, self.claims, self.ledger.remessas)
        Inspector(local, bucket, CopyHasher(self.store), self.reporter).inspect_file(self.request.names[0])

    def deliver_statement(self) -> None:
        keys, ledger, reporter = self.keys, self.ledger, self.reporter
        executor = self.start_executor(STATEMENT_THREADS)
        tracker, hasher = ReadErrorCollector(reporter), CopyHasher(self.store)
        listing = EnvelopeListing(keys, self.store, ledger.remessas)
        builder = StatementBuilder(
            ledger,
            QueueRows(self.policy, keys, self.objects, self.preview, tracker, reporter),
            EnvelopeRows(keys, listing, self.envelopes, ledger.outbox, tracker, executor, reporter),
            LocalRows(keys, ledger, self.inbound, tracker),
            ProofChecker(self.claims, ledger, self.inbound, self.take_snapshot, hasher, tracker, executor, reporter),
            tracker,
        )
        deliver_statement(self.request, builder, reporter)

    def pause_transmission(self) -> None:
        pause_transmission(self.request.reason, self.ledger, self.reporter)

    def resume_transmission(self) -> None:
        resume_transmission(self.request.reason, self.ledger, self.breaker, self.reporter)

    def cancel_remessas(self) -> None:
        Cancellation(
            self.keys,
            self.objects,
            self.envelopes,
            self.loader,
            self.claim_manager,
            self.ledger.decisions,
            self.ledger.incidents,
            self.log,
            self.take_snapshot,
            self.reporter,
        ).cancel_remessas(self.request.names, self.request.reason)

    def release_remessas(self) -> None:
        Release(
            self.policy,
            self.objects,
            self.preview,
            self.ledger.incidents,
            self.ledger.pause,
            self.breaker,
            self.reporter,
        ).release_remessas(self.request.names, self.request.reason)

    def resolve_incidents(self) -> None:
        resolver = Resolver(self.ledger.incidents, self.take_snapshot, self.reporter)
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
    def keys(self) -> KeyLayout:
        return self.storage.key_layout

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

    def take_snapshot(self, tracked_names: Iterable[str], recent_since: datetime | None = None) -> SpoolSnapshot:
        return SpoolSnapshot(self.outbound, self.settings.stcp_backup_dir, tracked_names, recent_since)

    @cached_property
    def executor(self) -> Executor:
        """For the work that the main thread waits for, which must not queue behind prefetching or the outbox."""
        return self.start_executor()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger((self.configuration.settings or self.settings).ledger_dir)

    @cached_property
    def outbound(self) -> OutboundSpool:
        return OutboundSpool(self.settings.stcp_outbound_dir)

    @cached_property
    def inbound(self) -> InboundSpool | None:
        """None where only transmission is configured."""
        inbound_directory, archive_directory = self.settings.stcp_inbound_dir, self.settings.stcp_received_dir
        return InboundSpool(inbound_directory, archive_directory) if inbound_directory and archive_directory else None

    @cached_property
    def log(self) -> TransferLog:
        settings = self.settings
        return TransferLog(
            directory=settings.stcp_log_dir, glob=settings.stcp_transfer_log_glob, profile=settings.stcp_profile
        )

    @cached_property
    def client(self) -> StcpClient:
        return StcpClient(self.settings)

    # The bucket

    @cached_property
    def store(self) -> Store:
        return Store(lambda: (self._create_client or create_s3_client)(self.storage), self.storage.bucket)

    @cached_property
    def objects(self) -> RemessaObjects:
        return RemessaObjects(self.store, self.keys)

    @cached_property
    def envelopes(self) -> EnvelopeRepository:
        return EnvelopeRepository(self.store, self.keys)

    @cached_property
    def claims(self) -> ClaimRepository:
        return ClaimRepository(self.store, self.keys)

    @cached_property
    def content_index(self) -> ContentIndex:
        return ContentIndex(self.store, self.keys)

    # Steps that several modes share

    @cached_property
    def tasks(self) -> BackgroundTasks:
        return BackgroundTasks(self.start_executor(), self.reporter)

    @cached_property
    def breaker(self) -> CircuitBreaker:
        return CircuitBreaker(self.ledger.breaker, self.reporter)

    @cached_property
    def observer(self) -> RunObserver:
        return RunObserver(self.log, self.ledger.incidents, self.reporter)

    @cached_property
    def notices(self) -> StopNotices:
        return StopNotices(self.objects, self.loader, self.ledger.pause, self.executor, self.reporter)

    @cached_property
    def mover(self) -> RemessaMover:
        return RemessaMover(self.objects, self.ledger.incidents, self.take_snapshot)

    @cached_property
    def archiver(self) -> RetornoArchiver | None:
        return RetornoArchiver(self.inbound, self.ledger.retornos, self.ledger.incidents) if self.inbound else None

    @cached_property
    def outbox(self) -> Outbox:
        ledger = self.ledger
        return Outbox(ledger.outbox, ledger.remessas, ledger.incidents, self.envelopes, self.mover, self.archiver)

    @cached_property
    def recovery(self) -> Recovery:
        return Recovery(self.outbound, self.ledger.remessas, self.outbox, self.tasks, self.reporter)

    @cached_property
    def claim_manager(self) -> ClaimManager:
        return ClaimManager(self.claims, self.ledger.remessas)

    @cached_property
    def loader(self) -> CandidateLoader:
        return CandidateLoader(
            self.policy,
            self.keys,
            self.objects,
            self.envelopes,
            self.claims,
            self.content_index,
            self.ledger.remessas,
            self.ledger.outbox,
            self.ledger.decisions,
        )

    @cached_property
    def preview(self) -> QueuePreview:
        return QueuePreview(self.loader, self.take_snapshot, self.executor)
