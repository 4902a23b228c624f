"""The repositories of one ledger directory."""

from pathlib import Path

from van_agent.ledger.breaker import BreakerRepository
from van_agent.ledger.checkpoint import CheckpointRepository
from van_agent.ledger.cycle_lock import CycleLock
from van_agent.ledger.decisions import DecisionRepository, PauseRepository
from van_agent.ledger.incidents import IncidentRepository
from van_agent.ledger.journal import JournalRepository
from van_agent.ledger.outbox import OutboxRepository
from van_agent.ledger.remessas import RemessaRepository
from van_agent.ledger.retornos import RetornoRepository


class Ledger:
    """For wiring, and for the read-only modes that survey every record type. A cycle's steps take repositories."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.remessas = RemessaRepository(directory)
        self.retornos = RetornoRepository(directory)
        self.outbox = OutboxRepository(directory)
        self.breaker = BreakerRepository(directory)
        self.checkpoint = CheckpointRepository(directory)
        self.pause = PauseRepository(directory)
        self.decisions = DecisionRepository(directory)
        self.incidents = IncidentRepository(directory, self.decisions)
        self.journal = JournalRepository(directory)
        self.lock = CycleLock(directory)
