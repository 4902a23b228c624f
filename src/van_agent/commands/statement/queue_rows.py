"""The whole queue, with what admission would do to each file."""

import dataclasses
from collections.abc import Iterator

from van_agent.bucket.remessas import RemessaObjects
from van_agent.commands.queue_preview import QueuePreview
from van_agent.commands.statement.envelope_rows import build_envelope_row
from van_agent.commands.statement.gaps import ReadErrorCollector
from van_agent.cycle.outbound.admission import AdmissionAction, AdmissionPolicy
from van_agent.cycle.outbound.loader import Admitted
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import StorageError
from van_agent.domain.keys import KeyLayout
from van_agent.domain.names import NameDefect
from van_agent.domain.refusals import Hold, RefusalReason
from van_agent.domain.statement import Direction, FileState, StatementRow
from van_agent.domain.storage import ObjectMetadata
from van_agent.messages import details, health, transmission
from van_agent.messages import statement as text
from van_agent.messages.common import Subject


@dataclasses.dataclass(frozen=True)
class QueueRows:
    """A row that an outcome would supersede, since it is about the same send, has that outcome's `status_key`."""

    policy: AdmissionPolicy
    keys: KeyLayout
    objects: RemessaObjects
    preview: QueuePreview
    tracker: ReadErrorCollector
    reporter: Reporter

    def read_rows(self, *, is_stopped: bool) -> Iterator[StatementRow]:
        try:
            listing = self.objects.list_queue()
        except StorageError as error:
            self.tracker.record_error(Subject.BUCKET, error)
            self.tracker.is_bucket_available = False
            return
        results = self.preview.preview_queue(listing)
        for done_count, (name, listed) in enumerate(listing.items(), start=1):
            row: StatementRow | None = _build_queued_row(name, listed, text.ADMISSION_UNKNOWN)
            with self.tracker.isolate_errors(name):
                if self.tracker.is_bucket_available:
                    if not isinstance(result := next(results)[1], Admitted):
                        raise result
                    row = self._build_row(result, is_stopped=is_stopped)
            self.reporter.report_progress(done_count, len(listing))
            if row:
                yield row

    def _build_row(self, admitted: Admitted, *, is_stopped: bool) -> StatementRow | None:
        candidate = admitted.candidate
        name, queued, outcome_key = candidate.name, candidate.queued, self.keys.build_outcome_key(candidate.name)
        if not queued:
            return None
        match admitted.decision:
            case (AdmissionAction.SEND, _, _):
                row = _build_queued_row(name, queued, text.WILL_BE_SENT_AFTER_STOP if is_stopped else text.WILL_BE_SENT)
                row.requires_operator = is_stopped
            case (_, Hold() as hold, _):
                row = _build_queued_row(name, queued, text.describe_hold(hold))
                row.state = FileState.HELD
            case (_, RefusalReason() as refusal, _):
                reason = details.describe_refusal_reason(refusal, name, queued.size, self.policy.max_name_length)
                row = _build_queued_row(name, queued, text.WILL_BE_REFUSED.format(reason=reason))
            case (_, NameDefect() as defect, _):
                return _build_unsendable_row(name, queued, transmission.NAME_DEFECTS[defect])
            case (AdmissionAction.PUBLISH_DUPLICATE, _, _):
                return _build_unsendable_row(name, queued, health.ALREADY_HAS_OUTCOME)
            case (AdmissionAction.REVIEW_UNRECORDED_TRACES, _, _):
                row = _build_unsendable_row(name, queued, health.HAS_UNRECORDED_TRACES)
            case (AdmissionAction.PUBLISH_RECORDED_OUTCOME, _, _) if candidate.record:
                row = _build_unsendable_row(
                    name, queued, text.HAS_RECORDED_OUTCOME.format(status=candidate.record.status)
                )
            case _ if envelope := candidate.outcome or (candidate.claim and candidate.claim.envelope):
                # Treasury may pay a queued file by other means, so one that has an outcome must not look queued.
                row = build_envelope_row(outcome_key, envelope, self.keys)
                row.add_note(
                    text.UNFINISHED if candidate.outcome else text.UNPUBLISHED, requires_operator=not candidate.outcome
                )
            case _:
                row = _build_queued_row(name, queued, text.MAY_HAVE_LEFT)
        row.status_key = outcome_key
        return row


def _build_queued_row(name: str, queued: ObjectMetadata, note: str) -> StatementRow:
    row = StatementRow(name, queued.modified, Direction.REMESSA, FileState.QUEUED, queued.size, queued.sha256)
    row.add_note(note, requires_operator=True)
    return row


def _build_unsendable_row(name: str, queued: ObjectMetadata, reason: str) -> StatementRow:
    return _build_queued_row(name, queued, text.WILL_NOT_BE_SENT.format(reason=reason))
