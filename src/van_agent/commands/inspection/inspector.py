"""Builds a file's timeline from every source, and draws the conclusion."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from van_agent.commands.inspection.bucket_sources import BucketSources
from van_agent.commands.inspection.local_sources import LocalSources
from van_agent.commands.inspection.timeline import TimelineEntry
from van_agent.commands.name_lookup import find_similar_names, list_possible_names
from van_agent.commands.verification import CopyHasher
from van_agent.cycle.reporter import Reporter
from van_agent.domain.diagnosis import EvidenceType, diagnose_file
from van_agent.domain.errors import AgentError, StorageError
from van_agent.domain.events import Message, Severity
from van_agent.domain.incidents import Resolution
from van_agent.messages import inspection as text
from van_agent.messages.inspection import Source
from van_agent.system import clock

# How long before a file's oldest other trace its log and journal lines are searched for.
_SEARCH_MARGIN = timedelta(days=30)


@dataclasses.dataclass
class Inspector:
    local: LocalSources
    bucket: BucketSources
    hasher: CopyHasher
    reporter: Reporter
    _is_complete: bool = True
    _is_bucket_down: bool = False

    def inspect_file(self, argument: str) -> None:
        possible_names = list_possible_names(argument, self.bucket.keys)
        timelines = ((name, self._build_timeline(name)) for name in possible_names)
        name, timeline = next((item for item in timelines if item[1]), (possible_names[0], []))

        for entry in sorted(timeline, key=lambda entry: entry.timestamp):
            subject = text.format_timeline_subject(entry.timestamp, entry.source)
            data = {"horario": clock.format_iso(entry.timestamp), "fonte": entry.source}
            self.reporter.emit_message(Severity.INFO, subject, Message(entry.text), data=data)
        with self.reporter.isolate_errors(text.COPIES):
            self._compare_copies(timeline)
        evidence = {entry.evidence for entry in timeline if entry.evidence}
        if not evidence:
            self._suggest_names(name)

        resolutions = (entry.resolution for entry in reversed(timeline))
        resolution = next((item for item in resolutions if item in (Resolution.SENT, Resolution.NOT_SENT)), None)
        diagnosis = diagnose_file(evidence, resolution, is_complete=self._is_complete)
        severity = Severity.ATTENTION if diagnosis.requires_operator else Severity.OK
        data = {"arquivo": name, "conclusao": diagnosis.label}
        self.reporter.emit_message(severity, text.CONCLUSION, text.describe_diagnosis(diagnosis), data=data)

    def _build_timeline(self, name: str) -> list[TimelineEntry]:
        local, bucket = self.local, self.bucket
        timeline: list[TimelineEntry] = []
        sources: tuple[tuple[Source, Callable[[str], Iterable[TimelineEntry]]], ...] = (
            (Source.LEDGER, local.read_record),
            (Source.OUTBOX, local.read_outbox),
            (Source.DECISION, local.read_decisions),
            (Source.INCIDENT, local.read_incidents),
            (Source.BACKUP, local.read_outbound_spool),
            (Source.INBOUND, local.read_inbound_spool),
            (Source.BUCKET, bucket.read_objects),
            (Source.CLAIM, bucket.read_claim),
            (
                Source.LOG,
                lambda name: local.read_log(name, _get_search_start(timeline) if _is_proven(timeline) else None),
            ),
            (Source.JOURNAL, lambda name: local.read_journal(name, _get_search_start(timeline))),
            (Source.ENVELOPE, lambda name: bucket.read_envelopes(name, list(timeline))),
        )
        for source, read_entries in sources:
            if self._is_bucket_down and source in (Source.BUCKET, Source.CLAIM, Source.ENVELOPE):
                continue
            try:
                for entry in read_entries(name):
                    timeline.append(entry)
            except (AgentError, OSError) as error:
                self.reporter.emit_error(source, error, text.SOURCE_UNAVAILABLE)
                self._is_complete = False
                # With no response, each further request would repeat the wait and the error.
                self._is_bucket_down |= isinstance(error, StorageError) and error.status is None
        return timeline

    def _compare_copies(self, timeline: Sequence[TimelineEntry]) -> None:
        recorded_hashes = {entry.sha256 for entry in timeline if entry.sha256}
        copies = [entry.copy for entry in timeline if entry.copy and recorded_hashes]
        hashes = {str(copy): sha256 for copy in copies if (sha256 := self.hasher.hash_copy(copy))}
        listed_hashes = ", ".join(sorted(recorded_hashes))
        if different := [copy for copy, sha256 in hashes.items() if sha256 not in recorded_hashes]:
            message = text.COPIES_DIFFER.fill_template(sha256=listed_hashes)
            self.reporter.emit_message(
                Severity.ATTENTION, text.COPIES, message, data={"prova": "diverge"}, items=different
            )
        elif hashes:
            message = text.COPIES_MATCH.fill_template(count=len(hashes), sha256=listed_hashes)
            self.reporter.emit_message(Severity.OK, text.COPIES, message, data={"prova": "confere"})

    def _suggest_names(self, name: str) -> None:
        known_names: list[str] = []
        for source in (self.local.list_known_names(), self.bucket.list_known_names(name[: len(name) // 2])):
            with contextlib.suppress(AgentError, OSError):  # The timeline has reported it.
                known_names += find_similar_names(name, source)
        if similar_names := find_similar_names(name, known_names):
            self.reporter.emit_message(Severity.INFO, text.SIMILAR_NAMES, text.SIMILAR_NAMES_FOUND, items=similar_names)


def _get_search_start(timeline: Sequence[TimelineEntry]) -> datetime | None:
    return min((entry.timestamp - _SEARCH_MARGIN for entry in timeline), default=None)


def _is_proven(timeline: Sequence[TimelineEntry]) -> bool:
    """Whether no old log line could change the conclusion, so that years of logs need not be searched."""
    return any(entry.evidence in (EvidenceType.SENT, EvidenceType.ARRIVED) for entry in timeline)
