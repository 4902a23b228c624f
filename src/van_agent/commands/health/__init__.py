"""`situacao`: one line for each check, with its value, its limit and a hint. It changes nothing."""

from van_agent.commands.health.machine import MachineHealth
from van_agent.commands.health.queue import QueueHealth
from van_agent.commands.name_check import check_name_rules
from van_agent.messages.health import HealthSubject
from van_agent.services import Services


def check_health(services: Services) -> None:
    for subject, check in (
        *MachineHealth(services).list_checks(),
        (HealthSubject.NAME_RULES, lambda: check_name_rules(services)),
        *QueueHealth(services).list_checks(),
    ):
        with services.reporter.isolate_errors(subject):
            check()
