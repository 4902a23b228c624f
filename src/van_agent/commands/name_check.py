"""Tests the name rules against the history, since the queue is usually empty when a setting is mistyped."""

from van_agent.cycle.outbound.admission import AdmissionPolicy
from van_agent.domain.envelope import TransferStatus
from van_agent.domain.events import Severity
from van_agent.messages import health as text
from van_agent.services import Services


def check_name_rules(services: Services) -> None:
    """Warn if the last remessa that was sent would now be refused."""
    policy, remessas = AdmissionPolicy.from_settings(services.settings), services.ledger.remessas
    sent_records = (record for record in remessas.read_newest_records() if record.status is TransferStatus.SENT)
    latest = max(sent_records, key=lambda record: record.registered_at, default=None)
    if latest and policy.find_refusal(latest.name, size=1):
        message = text.LAST_NAME_REFUSED.fill_template(name=latest.name)
        services.reporter.emit_message(Severity.WARNING, text.HealthSubject.NAME_RULES, message)
