"""The table of modes. To add one, add a row here, and its help in `messages.usage`."""

import pkgutil
from typing import Any, NamedTuple

from van_agent.config.settings import AgentSettings, LedgerSettings, ReceptionSettings
from van_agent.services import Services


class Mode(NamedTuple):
    name: str
    # A cycle's class, or else a function of `Services`. It is a name, so that only this mode's code is loaded.
    entry_point: str
    required_options: tuple[str, ...] = ()
    other_options: tuple[str, ...] = ()
    settings_class: type[LedgerSettings] = AgentSettings
    uses_bucket: bool = True
    allows_bucket_only: bool = False
    # False for the modes that change nothing in the ledger.
    is_journalled: bool = True

    @property
    def options(self) -> tuple[str, ...]:
        return self.required_options + self.other_options

    @property
    def is_cycle(self) -> bool:
        """A cycle takes the lock and sends the heartbeat."""
        return self.entry_point.startswith("cycle.")

    def load_entry_point(self) -> Any:
        return pkgutil.resolve_name(f"van_agent.{self.entry_point}")

    def run(self, services: Services) -> None:
        if self.is_cycle:
            resources = services.settings, services.ledger, services.bucket, services.spool
            self.load_entry_point()(*resources, services.executors, services.reporter).run_cycle()
        else:
            self.load_entry_point()(services)


_OFFLINE: dict[str, Any] = {"uses_bucket": False, "is_journalled": False}
_QUERY: dict[str, Any] = {"allows_bucket_only": True, "is_journalled": False}
_DECISION: dict[str, Any] = {"allows_bucket_only": True}
_PAUSE: dict[str, Any] = {"allows_bucket_only": True, "settings_class": LedgerSettings}
_ROWS = (
    Mode("transmissao", "cycle.transmission:TransmissionCycle"),
    Mode("recepcao", "cycle.reception:ReceptionCycle", settings_class=ReceptionSettings),
    Mode("ensaio", "commands.preflight:run_preflight", uses_bucket=False),
    Mode("configurar", "commands.configure:save_settings", **_OFFLINE),
    Mode("agendamento", "commands.schedule:write_tasks", ("destino",), **_OFFLINE),
    Mode("situacao", "commands.health:check_health", **_QUERY),
    Mode("conferir", "commands.inspection:inspect_file", ("arquivo",), **_QUERY),
    Mode("extrato", "commands.statement:deliver_statement", (), ("de", "ate", "destino"), **_QUERY),
    Mode("pausar", "commands.decisions:pause_transmission", ("motivo",), **_PAUSE),
    Mode("retomar", "commands.decisions:resume_transmission", (), ("motivo",), **_PAUSE),
    Mode("cancelar", "commands.decisions:cancel_remessas", ("arquivo", "motivo"), **_DECISION),
    Mode("liberar", "commands.decisions:release_remessas", ("arquivo", "motivo"), ("todos",), **_DECISION),
    Mode(
        "resolver", "commands.decisions:resolve_incidents", ("arquivo", "resultado", "motivo"), ("todos",), **_DECISION
    ),
)
MODES = {mode.name: mode for mode in _ROWS}
