"""The directories and variables of one machine: the agent's ledger and the fake client's spool."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stcp_encenado.fake_client.config import CONFIRMATION, VARIABLE_PREFIX
from stcp_encenado.fake_client.event_log import EventType, read_events
from stcp_encenado.fake_client.scenario import DEFAULT_PROFILE, ClientPaths
from stcp_encenado.sandbox.environment import find_executable


class Installation:
    def __init__(self, root_directory: Path) -> None:
        client_directory = root_directory / "cliente"
        self.root_directory = root_directory
        self.ini_path = client_directory / "CTCP.INI"
        self.log_directory = client_directory / "Log"
        self.outbound_directory = client_directory / "SAIDA"
        self.backup_directory = self.outbound_directory / "BACKUP"
        self.inbound_directory = client_directory / "ENTRADA"
        self.withdrawn_directory = client_directory / "van-agent" / "retidos"
        self.ledger_directory = root_directory / "registro"
        self.archive_directory = root_directory / "arquivados"
        self.mailbox_directory = root_directory / "banco"
        self.event_log_path = root_directory / "ata.jsonl"
        self.log_path_template = str(self.log_directory / "{data}.log.txt")

    def create_directories(self) -> None:
        """Create what the client's installer would, the INI file included. The agent creates its own directories."""
        for directory in (
            self.backup_directory,
            self.outbound_directory / "PENDENTE",
            self.inbound_directory / "RESTART",
            self.log_directory,
            self.mailbox_directory,
        ):
            directory.mkdir(parents=True, exist_ok=True)
        self.ini_path.write_bytes(b"[encenado]\r\n")

    def get_client_paths(self) -> ClientPaths:
        """For running `FakeStcpClient` in-process."""
        return ClientPaths(
            log_path_template=self.log_path_template,
            outbound_directory=self.outbound_directory,
            backup_directory=self.backup_directory,
            inbound_directory=self.inbound_directory,
            mailbox_directory=self.mailbox_directory,
        )

    def get_variables(self) -> dict[str, str]:
        """The agent's and the fake client's variables, except the bucket's and `VAN_AGENT_NAME_PATTERN`."""
        spool = {
            "OUTBOUND_DIR": self.outbound_directory,
            "BACKUP_DIR": self.backup_directory,
            "INBOUND_DIR": self.inbound_directory,
        }
        variables_by_prefix: dict[str, Mapping[str, object]] = {
            "VAN_AGENT_": {"LEDGER_DIR": self.ledger_directory},
            "VAN_AGENT_STCP_": {
                **spool,
                "EXE": find_executable("stcp-encenado"),
                "INI": self.ini_path,
                "PROFILE": DEFAULT_PROFILE,
                "LOG_DIR": self.log_directory,
                "RECEIVED_DIR": self.archive_directory,
            },
            VARIABLE_PREFIX: {
                **spool,
                "CONFIRMO": CONFIRMATION,
                "ENTREGAR_DE": self.mailbox_directory,
                "ATA": self.event_log_path,
                "LOG_PATH": self.log_path_template,
            },
        }
        return {
            prefix + name: str(value)
            for prefix, variables in variables_by_prefix.items()
            for name, value in variables.items()
        }

    def read_events(self, event_type: EventType) -> list[dict[str, Any]]:
        return read_events(self.event_log_path, event_type)

    def list_delivered_names(self) -> list[str]:
        """Each name that reached the bank from this machine, once per delivery, oldest first."""
        return [event["arquivo"] for event in self.read_events(EventType.DELIVERY)]
