"""The table of modes. To add one, add a row here, and its help in `messages.usage`."""

# Each mode's code is loaded only when its lambda runs.
__lazy_modules__ = [
    "van_agent.commands.configure",
    "van_agent.commands.decisions",
    "van_agent.commands.health",
    "van_agent.commands.inspection",
    "van_agent.commands.preflight",
    "van_agent.commands.schedule",
    "van_agent.commands.statement.command",
    "van_agent.cycle.reception",
    "van_agent.cycle.transmission",
]

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from van_agent.commands.configure import save_settings
from van_agent.commands.decisions import (
    cancel_remessas,
    pause_transmission,
    release_remessas,
    resolve_incidents,
    resume_transmission,
)
from van_agent.commands.health import check_health
from van_agent.commands.inspection import inspect_file
from van_agent.commands.preflight import run_preflight
from van_agent.commands.schedule import write_tasks
from van_agent.commands.statement.command import deliver_statement
from van_agent.cycle.reception import ReceptionCycle
from van_agent.cycle.transmission import TransmissionCycle

if TYPE_CHECKING:
    from van_agent.services import Services


class SettingsScope(enum.Enum):
    LEDGER = enum.auto()
    AGENT = enum.auto()
    RECEPTION = enum.auto()


class Mode(NamedTuple):
    name: str
    run: Callable[[Services], None]
    required_options: tuple[str, ...] = ()
    other_options: tuple[str, ...] = ()
    scope: SettingsScope = SettingsScope.AGENT
    uses_bucket: bool = True
    validates_bucket_if_set: bool = False
    allows_bucket_only: bool = False
    # It does what it can with the ledger alone.
    survives_without_bucket: bool = False
    # A cycle takes the lock and sends the heartbeat.
    is_cycle: bool = False
    is_preflight: bool = False
    # False for the modes that change nothing in the ledger.
    is_journalled: bool = True
    fails_on_warning: bool = False

    @property
    def options(self) -> tuple[str, ...]:
        return self.required_options + self.other_options


def _run_cycle(cycle_class: type[TransmissionCycle | ReceptionCycle], services: Services) -> None:
    ledger, bucket, spool = services.ledger, services.bucket, services.spool
    cycle_class(services.settings, ledger, bucket, spool, services.executors, services.reporter).run_cycle()


MODES = {
    mode.name: mode
    for mode in (
        Mode("transmissao", lambda services: _run_cycle(TransmissionCycle, services), is_cycle=True),
        Mode(
            "recepcao",
            lambda services: _run_cycle(ReceptionCycle, services),
            scope=SettingsScope.RECEPTION,
            is_cycle=True,
        ),
        Mode("ensaio", lambda services: run_preflight(services), uses_bucket=False, is_preflight=True),
        Mode(
            "configurar",
            lambda services: save_settings(services),
            uses_bucket=False,
            validates_bucket_if_set=True,
            is_journalled=False,
        ),
        Mode(
            "situacao",
            lambda services: check_health(services),
            allows_bucket_only=True,
            is_journalled=False,
            fails_on_warning=True,
        ),
        Mode(
            "conferir",
            lambda services: inspect_file(services),
            ("arquivo",),
            allows_bucket_only=True,
            is_journalled=False,
        ),
        Mode(
            "extrato",
            lambda services: deliver_statement(services),
            other_options=("de", "ate", "destino"),
            allows_bucket_only=True,
            is_journalled=False,
        ),
        Mode(
            "pausar",
            lambda services: pause_transmission(services),
            ("motivo",),
            scope=SettingsScope.LEDGER,
            allows_bucket_only=True,
            survives_without_bucket=True,
        ),
        Mode(
            "retomar",
            lambda services: resume_transmission(services),
            other_options=("motivo",),
            scope=SettingsScope.LEDGER,
            allows_bucket_only=True,
        ),
        Mode("cancelar", lambda services: cancel_remessas(services), ("arquivo", "motivo"), allows_bucket_only=True),
        Mode(
            "liberar",
            lambda services: release_remessas(services),
            ("arquivo", "motivo"),
            ("todos",),
            allows_bucket_only=True,
        ),
        Mode(
            "resolver",
            lambda services: resolve_incidents(services),
            ("arquivo", "resultado", "motivo"),
            ("todos",),
            allows_bucket_only=True,
        ),
        Mode(
            "agendamento", lambda services: write_tasks(services), ("destino",), uses_bucket=False, is_journalled=False
        ),
    )
}
