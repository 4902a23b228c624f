"""The table of modes. To add one, add a row here, its help in `messages.usage`, and its wiring in `services`."""

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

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
    # A cycle takes the lock and sends the heartbeat.
    is_cycle: bool = False
    is_preflight: bool = False
    # False for the modes that change nothing in the ledger.
    is_journalled: bool = True
    fails_on_warning: bool = False

    @property
    def options(self) -> tuple[str, ...]:
        return self.required_options + self.other_options


MODES = {
    mode.name: mode
    for mode in (
        Mode("transmissao", lambda services: services.run_transmission(), is_cycle=True),
        Mode("recepcao", lambda services: services.run_reception(), scope=SettingsScope.RECEPTION, is_cycle=True),
        Mode("ensaio", lambda services: services.check_connection(), uses_bucket=False, is_preflight=True),
        Mode("situacao", lambda services: services.check_health(), is_journalled=False, fails_on_warning=True),
        Mode("conferir", lambda services: services.inspect_file(), ("arquivo",), is_journalled=False),
        Mode(
            "extrato",
            lambda services: services.deliver_statement(),
            other_options=("de", "ate", "destino"),
            is_journalled=False,
        ),
        Mode(
            "pausar",
            lambda services: services.pause_transmission(),
            ("motivo",),
            scope=SettingsScope.LEDGER,
            uses_bucket=False,
        ),
        Mode(
            "retomar",
            lambda services: services.resume_transmission(),
            other_options=("motivo",),
            scope=SettingsScope.LEDGER,
            uses_bucket=False,
        ),
        Mode("cancelar", lambda services: services.cancel_remessas(), ("arquivo", "motivo")),
        Mode("liberar", lambda services: services.release_remessas(), ("arquivo", "motivo"), ("todos",)),
        Mode(
            "resolver",
            lambda services: services.resolve_incidents(),
            ("arquivo", "resultado", "motivo"),
            ("todos",),
            uses_bucket=False,
        ),
        Mode(
            "agendamento", lambda services: services.write_tasks(), ("destino",), uses_bucket=False, is_journalled=False
        ),
    )
}
