"""Generates the history of a seed."""

import random

from stcp_encenado.fake_client.scenario import Behaviour, LogReplacement, Phase, ProbeBehaviour
from tests.simulation import steps
from tests.simulation.client import ClientScenario, Termination
from tests.simulation.environment import BUCKET_ONLY, Configuration
from tests.simulation.faults import Fault, FaultType, Resource, Trigger
from tests.simulation.s3 import Dialect
from tests.simulation.steps import HEALTHY_CLIENT, RunAgent

# A regex character, an accent, A.REM in another case and with a BACKUP timestamp, and two that must never be sent.
_UNUSUAL_NAMES = ("A+.REM", "Ç.REM", "a.rem", "A.REM.20260818090000", "X.TXT", "s/A.REM")
# `--arquivo` may take these for a BACKUP entry or a path, and so for A.REM.
_AMBIGUOUS_NAMES = ("A.REM.20260818090000", "s/A.REM")
_RETORNO_NAMES = ("X.RET", "Y.RET", "Z É.RET")
# For each mode, about how many operations a process with one or two files performs on each resource.
_OPERATION_COUNTS = {
    "transmissao": {
        Resource.RECORD: 10,
        Resource.OUTBOX: 8,
        Resource.LEDGER: 30,
        Resource.OUTBOUND: 16,
        Resource.LOG: 10,
        Resource.PROBE: 2,
        Resource.INCIDENT: 3,
        Resource.PAUSE: 2,
        Resource.FORMAT_MARKER: 3,
        Resource.CLIENT: 4,
        Resource.CLAIM: 3,
        Resource.CONTENT_INDEX: 2,
        Resource.ENVELOPE: 3,
        Resource.OBJECT: 9,
    },
    "recepcao": {
        Resource.OUTBOX: 8,
        Resource.LEDGER: 25,
        Resource.INBOUND: 20,
        Resource.LOG: 8,
        Resource.INCIDENT: 2,
        Resource.CLIENT: 4,
        Resource.ENVELOPE: 3,
        Resource.OBJECT: 4,
    },
    "ensaio": {Resource.LEDGER: 8, Resource.PROBE: 2},
    "cancelar": {
        Resource.LEDGER: 6,
        Resource.CLAIM: 2,
        Resource.CONTENT_INDEX: 2,
        Resource.DECISION: 3,
        Resource.INCIDENT: 3,
        Resource.ENVELOPE: 2,
        Resource.OBJECT: 5,
    },
    "liberar": {Resource.LEDGER: 6, Resource.INCIDENT: 5, Resource.DECISION: 2, Resource.OBJECT: 3},
    "resolver": {Resource.LEDGER: 4, Resource.INCIDENT: 3, Resource.DECISION: 2},
    "pausar": {Resource.LEDGER: 6, Resource.PAUSE: 1},
    "retomar": {Resource.LEDGER: 4, Resource.PAUSE: 2},
}
_CLIENT_RESOURCES = {Resource.CLIENT, Resource.PROBE}
_KILLS = (FaultType.KILL, FaultType.KILL, FaultType.POWER_FAILURE)
_DISK_FAULTS = (*_KILLS, FaultType.DISK_FULL, FaultType.FILE_LOCKED)
_BUCKET_FAULTS = (
    *_KILLS,
    *(FaultType.BUCKET_ERROR, FaultType.LATE_REQUEST, FaultType.LOST_REPLY) * 2,
    FaultType.TRUNCATED_DOWNLOAD,
    FaultType.FILTERED_REQUEST,
)
_DISK_RESOURCES = (Resource.RECORD, Resource.OUTBOX, Resource.LEDGER, Resource.OUTBOUND, Resource.INBOUND, Resource.LOG)


def generate_history(seed):
    """Return a `Configuration` and a list of steps."""
    generator = _HistoryGenerator(random.Random(seed))
    return generator.generate_configuration(), generator.generate_steps()


class _HistoryGenerator:
    """Each history uses a random subset of the features, which reaches deeper states than using all in every one."""

    def __init__(self, random):
        self._random, self._content_count = random, 0
        self._remessa_names, self._remessa_contents, self._retorno_contents = [], [], []
        self._direction = random.choice(["transmissao"] * 5 + ["recepcao"] * 3 + [None] * 2)
        self._machine_indexes = random.choice([(0,), (0, 0, 1), (0, 1)])
        self._has_operator = self._direction != "recepcao" and self._draw_boolean(0.5)
        self._has_state_loss, self._has_clock_changes = self._draw_boolean(0.5), self._draw_boolean(0.5)
        self._copy_weight = random.choice([2, 5, 24])
        self._ageing_rate = random.choice([0, 0, 0.5]) if self._has_operator else 0
        self._overwrites_inbound = self._draw_boolean(0.4)
        self._fault_rate, self._client_fault_rate = random.choice([0.2, 0.6, 0.9]), random.choice([0, 0.3, 0.7])
        self._trigger_rate = random.choice([0, 0.3, 0.7])

    def generate_configuration(self):
        return Configuration(
            dialect=self._random.choice([Dialect.AWS, *Dialect]),
            uses_kms=self._draw_boolean(0.2),
            batch_size=self._random.choice([1, 1, 2, 4]),
            max_threads=self._random.choice([1, 2, 8]),
            has_second_volume=self._draw_boolean(0.15),
            recovers_bucket_only=self._draw_boolean(0.5),
            # One computer keeps a random history cheap. The directed ones inspect all.
            inspected_indexes=(self._random.choice([*self._machine_indexes, BUCKET_ONLY]),),
        )

    def generate_steps(self):
        history = []
        if self._direction != "recepcao" and self._draw_boolean(0.05):
            behaviour = self._random.choice([*[Behaviour.SUCCESS] * 2, Behaviour.NO_BACKUP, Behaviour.REPLY_LOST])
            scenario = ClientScenario(behaviour=behaviour)
            history.append(steps.UpgradeFromGoAgent("GO.REM", scenario, has_published=self._draw_boolean(0.5)))
            self._remessa_names.append("GO.REM")
            self._remessa_contents.append("GO.REM")
        for _ in range(self._random.randint(1, 5)):
            mode = self._direction or self._random.choice(["transmissao", "recepcao"])
            machine = self._choose_machine()
            history += self._generate_input(mode, machine)
            if self._draw_boolean(self._ageing_rate):
                history.append(steps.AdvanceTime(25 * 60))
            while self._draw_boolean(0.4):
                history += self._generate_event(mode, machine)
            history.append(self._generate_command(mode, machine))
            while self._draw_boolean(0.4):
                history += self._generate_event(mode, machine)
            if self._draw_boolean(self._ageing_rate):
                history.append(self._generate_decision(machine))
            if self._has_operator and self._draw_boolean(0.3):
                name = self._choose_decided_name() if mode == "transmissao" else self._random.choice(_RETORNO_NAMES)
                computer = self._choose_computer(machine)
                history.append(self._generate_command("resolver", computer, name=name, result=self._choose_result()))
        return history

    def _draw_boolean(self, probability):
        return self._random.random() < probability

    def _choose_weighted(self, *options):
        """Each option is a weight and a function. Return the result of one of the functions."""
        weights, functions = zip(*options, strict=True)
        return self._random.choices(functions, weights)[0]()

    def _choose_machine(self):
        return self._random.choice(self._machine_indexes)

    def _choose_recent_name(self):
        return self._random.choice(self._remessa_names[-3:] or ["A.REM"])

    def _choose_computer(self, machine):
        return self._random.choice([machine, self._choose_machine(), BUCKET_ONLY])

    def _choose_decided_name(self):
        name = self._choose_recent_name()
        return "A.REM" if name in _AMBIGUOUS_NAMES else name

    def _choose_result(self):
        return self._random.choice(["enviado", "nao-enviado", "ciente"])

    # Input files

    def _generate_input(self, mode, machine):
        is_first = not (self._remessa_names if mode == "transmissao" else self._retorno_contents)
        file_count = self._random.choice([1, 1, 1, 2, 2, 4] if is_first else [0, 0, 0, 1, 1, 2, 3])
        if mode == "transmissao":
            return [self._generate_remessa() for _ in range(file_count)]
        return [steps.OfferRetorno(*self._generate_retorno(), machine) for _ in range(file_count)]

    def _generate_remessa(self):
        name = self._choose_weighted(
            (16, lambda: f"{chr(ord('A') + len(self._remessa_names) % 26)}.REM"),
            (2, self._choose_recent_name),
            (2, lambda: self._random.choice(_UNUSUAL_NAMES)),
        )
        self._content_count += 1
        content = self._choose_weighted(
            (24, lambda: f"remessa {self._content_count}"),
            (
                self._copy_weight if self._remessa_contents else 0,
                lambda: self._random.choice(self._remessa_contents[-2:]),
            ),
            (1, lambda: ""),
        )
        self._remessa_names.append(name)
        self._remessa_contents.append(content)
        return steps.QueueRemessa(name, content)

    def _generate_retorno(self):
        self._content_count += 1
        content = self._choose_weighted(
            (14, lambda: b"\xff%d retorno" % self._content_count),
            (6 if self._retorno_contents else 0, lambda: self._random.choice(self._retorno_contents)),
            (1, lambda: b""),
        )
        self._retorno_contents.append(content)
        return self._random.choice(_RETORNO_NAMES), content

    # Processes

    def _generate_command(self, mode, machine, *, is_nested=False, **arguments):
        operation_counts = _OPERATION_COUNTS[mode]
        faults, triggers = [], []
        while self._draw_boolean(self._fault_rate / ((2 if is_nested else 1) + 2 * len(faults))):
            faults.append(self._generate_fault(operation_counts))
        while not is_nested and self._draw_boolean(self._trigger_rate / (1 + 2 * len(triggers))):
            resource = self._random.choice(list(operation_counts))
            index = self._random.randrange(operation_counts[resource] * self._random.choice([1, 2, 2, 4]))
            triggers.append(Trigger(resource, index, tuple(self._generate_concurrent_steps(mode, max(machine, 0)))))
        return RunAgent(
            mode,
            machine,
            scenarios=self._generate_scenarios() if _CLIENT_RESOURCES & operation_counts.keys() else (HEALTHY_CLIENT,),
            faults=tuple(faults),
            triggers=tuple(triggers),
            seed=self._random.randrange(1000),
            is_interleaved=is_nested and self._draw_boolean(0.5),
            **arguments,
        )

    def _generate_fault(self, operation_counts):
        resource = self._random.choice(list(operation_counts))
        fault_types = _DISK_FAULTS if resource in _DISK_RESOURCES else _BUCKET_FAULTS
        fault_type = self._random.choice(_KILLS if resource in _CLIENT_RESOURCES else fault_types)
        limit = operation_counts[resource] * self._random.choice([1, 1, 2])
        if fault_type in _KILLS:
            return Fault(fault_type, resource, self._random.randrange(limit + limit // 2))
        if fault_type in (FaultType.LOST_REPLY, FaultType.LATE_REQUEST, FaultType.TRUNCATED_DOWNLOAD):
            limit = max(1, limit // 3)
        count = self._random.choice([1, 1, 2, 4, 1000])
        if self._draw_boolean(0.2):
            return Fault(fault_type, None, self._random.randrange(4 * limit), count)
        return Fault(fault_type, resource, self._random.randrange(limit), count)

    def _generate_scenarios(self):
        """More than one scenario makes the fault intermittent."""
        healthy = ClientScenario(overwrites_inbound=self._overwrites_inbound)
        if not self._draw_boolean(self._client_fault_rate):
            return (healthy,)
        faulty = self._generate_scenario()
        return self._random.choice([(faulty,)] * 4 + [(healthy, faulty), (faulty, healthy)])

    def _generate_scenario(self):
        choose = self._random.choice
        fields = {
            "behaviour": choose(
                [*Behaviour, Behaviour.SUCCESS, Behaviour.REFUSAL, Behaviour.REPLY_LOST, Behaviour.HANG]
            )
        }
        if fields["behaviour"] is Behaviour.HANG:
            fields |= {"hang_phase": choose(list(Phase)), "termination": choose(list(Termination))}
        if fields["behaviour"] is Behaviour.REFUSAL:
            fields["failure_code"] = choose([401, 401, 1101, 413, 504, 13, 77777])
        for probability, optional_fields in (
            (0.15, {"applies_to": "^[BY]"}),
            (0.1, {"first_attempt_code": choose([10061, 10054])}),
            (0.1, {"send_connection_code": choose([10061, 10061, 504])}),
            (0.1, {"writes_log": False}),
            (0.15, {"max_log_lines": self._random.randrange(5)}),
            (0.15, {"replace_log_after_lines": choose(range(1, 6)), "log_replacement": choose(list(LogReplacement))}),
            (0.15, {"writes_result_file": False}),
            (0.2, {"timestamp_digits": choose([14, 18])}),
            (0.05, {"backup_separator": "-"}),
            (0.2, {"refused_retornos": choose(["^X", "."])}),
            (0.5, {"probe_behaviour": choose([*[ProbeBehaviour.NO_FAULT] * 5, *ProbeBehaviour])}),
            (0.1, {"probe_result_code": 2}),
            (0.05, {"probe_connection_code": choose([10061, 10061, 504])}),
        ):
            if self._draw_boolean(probability):
                fields |= optional_fields
        return ClientScenario(**fields, overwrites_inbound=self._overwrites_inbound)

    def _generate_decision(self, machine, *, is_nested=False):
        name, result = self._choose_decided_name(), self._choose_result()
        mode, arguments = self._random.choice(
            [
                *[("cancelar", {"name": name})] * 4,
                *[("liberar", {"name": name})] * (6 if self._ageing_rate else 2),
                *[("resolver", {"name": name, "result": result})] * 2,
                self._random.choice([("liberar", {}), ("resolver", {"result": "ciente"})]),
                *[("pausar", {})] * 2,
                ("retomar", {}),
            ]
        )
        return self._generate_command(mode, self._choose_computer(machine), is_nested=is_nested, **arguments)

    # Everything else

    def _generate_event(self, mode, machine):
        choose, is_outbound = self._random.choice, mode == "transmissao"
        manual_scenario = self._generate_scenarios()[0]
        return self._choose_weighted(
            (10 if self._has_operator else 0, lambda: [self._generate_decision(machine)]),
            (6 if self._has_state_loss else 0, lambda: self._generate_state_loss(machine)),
            (3 if self._has_state_loss else 0, lambda: [steps.TakeSnapshot(machine)]),
            (4 if self._has_clock_changes else 0, lambda: [steps.AdvanceTime(choose([5, 180, 180, 25 * 60, 25 * 60]))]),
            (1 if self._has_clock_changes else 0, lambda: [steps.AdvanceToMidnight()]),
            (1 if self._has_clock_changes else 0, lambda: [steps.SetClockBack(choose([2, 60]), machine)]),
            (2 if is_outbound else 5, lambda: [steps.RunClientManually(machine, manual_scenario)]),
            (1, lambda: [self._generate_command("ensaio", machine)]),
            (1, lambda: [steps.CompleteLateRequests()]),
            (1, lambda: [steps.ReplaceLog(choose(list(LogReplacement)), machine)]),
            (1 if is_outbound else 0, lambda: [steps.AddOutboundFile(machine)]),
            (1 if is_outbound else 0, lambda: self._generate_manual_send(machine)),
            (1 if is_outbound else 0, lambda: [steps.SendQueuedManually(self._choose_recent_name(), machine)]),
            (2 if is_outbound else 0, lambda: [steps.UploadAgain(self._choose_recent_name())]),
            (1 if is_outbound else 0, lambda: [self._generate_command("recepcao", machine)]),
            (1 if is_outbound else 0, lambda: [steps.DeleteQueuedObject(self._choose_recent_name())]),
            (
                1 if is_outbound else 0,
                lambda: [steps.QueueRemessa(self._choose_recent_name(), choose(self._remessa_contents))],
            ),
            (
                1 if is_outbound else 0,
                lambda: [steps.CorruptInput(self._choose_recent_name(), self._draw_boolean(0.5), machine)],
            ),
            (0 if is_outbound else 4, lambda: [steps.AddInboundFile(*self._generate_retorno(), machine)]),
            (0 if is_outbound else 1, lambda: [steps.PurgeRetorno(choose(self._retorno_contents))]),
            (
                0 if is_outbound else 1,
                lambda: [steps.RunClientManually(machine), steps.TruncateInboundFile(choose(_RETORNO_NAMES), machine)],
            ),
        )

    def _generate_manual_send(self, machine):
        return [steps.AddOutboundFile(machine, self._remessa_contents[-1]), steps.RunClientManually(machine)]

    def _generate_state_loss(self, machine):
        return self._random.choice(
            [
                [steps.ResetLedger(False, machine)],
                [steps.ResetLedger(True, machine)],
                [steps.ReplaceMachine(machine)],
                [steps.ReplaceMachine(machine), steps.ResetLedger(True, machine)],
                [steps.CloneMachine(machine, machine)],
                [steps.CloneMachine(machine, 1 - machine)],
            ]
        )

    def _generate_concurrent_steps(self, mode, machine):
        choose, is_outbound, other_machine = self._random.choice, mode != "recepcao", 1 - machine
        has_second_machine, cycle_mode = len(self._machine_indexes) > 1, "transmissao" if is_outbound else "recepcao"
        behaviour = choose([Behaviour.SUCCESS, Behaviour.SUCCESS, Behaviour.REFUSAL, Behaviour.REPLY_LOST])
        manual_scenario = ClientScenario(behaviour=behaviour, overwrites_inbound=self._overwrites_inbound)

        def generate_cycle(machine):
            return self._generate_command(cycle_mode, machine, is_nested=True)

        def generate_decision():
            return self._generate_decision(machine, is_nested=True)

        return self._choose_weighted(
            (8 if has_second_machine else 0, lambda: [generate_cycle(other_machine)]),
            (2 if has_second_machine else 0, lambda: [steps.AdvanceTime(180), generate_cycle(other_machine)]),
            (1, lambda: [generate_cycle(machine)]),
            (8 if self._has_operator else 0, lambda: [generate_decision()]),
            (4 if self._has_state_loss else 0, lambda: [steps.TakeSnapshot(machine)]),
            (
                4 if self._has_state_loss else 0,
                lambda: [
                    steps.TakeSnapshot(machine),
                    steps.CloneMachine(machine, other_machine),
                    generate_cycle(other_machine),
                ],
            ),
            (3, lambda: [steps.RunClientManually(machine, manual_scenario)]),
            (1 if self._has_clock_changes else 0, lambda: [steps.SetClockBack(choose([2, 60]), machine)]),
            (
                2 if is_outbound else 0,
                lambda: [steps.QueueRemessa(self._choose_recent_name(), f"other {self._content_count}")],
            ),
            (1 if is_outbound else 0, lambda: [steps.UploadAgain(self._choose_recent_name())]),
            (3 if is_outbound else 0, lambda: [steps.DamageStagedFiles(self._draw_boolean(0.3), machine)]),
            (1 if is_outbound else 0, lambda: [steps.DeleteQueuedObject(self._choose_recent_name())]),
        )
