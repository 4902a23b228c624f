"""Delivers the statement: as events, or as the file that `--destino` names."""

# Only an HTML destination pays for loading Jinja.
__lazy_modules__ = ["van_agent.output.statement_html"]

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from van_agent.commands.queue_preview import QueuePreview
from van_agent.commands.statement.builder import StatementBuilder
from van_agent.commands.statement.envelope_listing import EnvelopeListing
from van_agent.commands.statement.envelope_rows import EnvelopeRows
from van_agent.commands.statement.gaps import ReadErrorCollector
from van_agent.commands.statement.local_rows import LocalRows
from van_agent.commands.statement.proof import ProofChecker
from van_agent.commands.statement.queue_rows import QueueRows
from van_agent.commands.verification import CopyHasher
from van_agent.cycle.reporter import Reporter
from van_agent.domain.errors import AgentError, ConfigurationError
from van_agent.domain.events import Message, Severity
from van_agent.domain.statement import Period, Proof, Statement
from van_agent.messages import statement as text
from van_agent.output.statement_csv import write_csv
from van_agent.output.statement_html import write_html
from van_agent.services import Services
from van_agent.system import clock, files, identity

# A statement's downloads are limited by the processor, and each thread's buffers add to its peak memory.
_THREAD_COUNT = 8


class DestinationError(AgentError):
    """The file could not be written. An earlier file at that path is intact."""


def deliver_statement(services: Services) -> None:
    request, reporter, builder = services.request, services.reporter, _create_builder(services)
    today = clock.convert_to_local(clock.get_now()).date()
    period, path = Period(request.start_date or today, request.end_date or today), request.destination
    if not path:
        _emit_statement(builder.build_statement(period), reporter, includes_rows=True)
        return
    # Opened first, so that an unwritable directory is reported before the copies are hashed.
    with _open_destination(path) as target:
        statement = builder.build_statement(period)
        _emit_statement(statement, reporter, includes_rows=request.as_json)
        (write_csv if path.suffix.lower() == ".csv" else write_html)(statement, target)
    message = text.WRITTEN.fill_template(path=path.absolute())
    reporter.emit_message(Severity.OK, text.STATEMENT, message, data={"destino": str(path.absolute())})


def _create_builder(services: Services) -> StatementBuilder:
    ledger, bucket, spool, reporter = services.ledger, services.bucket, services.spool, services.reporter
    executor, preview = services.executors.start_executor(_THREAD_COUNT), QueuePreview(services)
    keys, tracker, hasher = bucket.keys, ReadErrorCollector(reporter), CopyHasher(bucket.store)
    listing = EnvelopeListing(keys, bucket.store, ledger.remessas)
    return StatementBuilder(
        ledger,
        bucket,
        QueueRows(preview.policy, keys, bucket.remessas, preview, tracker, reporter),
        EnvelopeRows(keys, listing, bucket.envelopes, ledger.outbox, tracker, executor, reporter),
        LocalRows(keys, ledger, spool.inbound, tracker),
        ProofChecker(bucket.claims, ledger, spool.inbound, spool.take_snapshot, hasher, tracker, executor, reporter),
        tracker,
    )


@contextlib.contextmanager
def _open_destination(path: Path) -> Iterator[BinaryIO]:
    """`path` is replaced only by a whole file."""
    directory = path.absolute().parent
    temporary_path = directory / f"extrato-{identity.generate_token()[:8]}{files.TEMPORARY_SUFFIX}"
    try:
        if not directory.is_dir():
            raise ConfigurationError(text.MISSING_DIRECTORY.fill_template(directory=directory))
        with files.create_file(temporary_path) as target:
            yield target
        files.rename_file(temporary_path, directory / path.name, replace=True)
    except OSError as error:
        raise DestinationError(text.describe_write_failure(path, error)) from error
    finally:
        with contextlib.suppress(OSError):
            files.delete_file(temporary_path)


def _emit_statement(statement: Statement, reporter: Reporter, *, includes_rows: bool) -> None:
    for row in statement.rows:
        if includes_rows or row.requires_operator:
            severity = Severity.ATTENTION if row.requires_operator else Severity.INFO
            reporter.emit_message(severity, row.name, text.describe_row(row), data=row.to_event_data())
    for name, description in statement.other_incidents:
        reporter.emit_message(Severity.ATTENTION, name, Message(description))

    totals: dict[str, dict[str, int]] = {}
    for (direction, state), count in statement.count_states().items():
        totals.setdefault(direction, {})[state] = count
    start_date, end_date = (day.isoformat() for day in statement.period)
    data = {"de": start_date, "ate": end_date, "parcial": bool(statement.gaps), "totais": totals}
    items = text.list_totals(statement)
    reporter.emit_message(Severity.INFO, text.TOTALS, text.describe_totals(statement), data=data, items=items)
    if statement.rows:
        proofs = statement.count_proofs()
        severity = Severity.ATTENTION if proofs[Proof.DIFFERS] else Severity.INFO
        reporter.emit_message(severity, text.PROOF, text.describe_proofs(proofs))
    if statement.gaps:
        reporter.emit_message(Severity.WARNING, text.STATEMENT, text.PARTIAL)
