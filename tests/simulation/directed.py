"""Histories written for one rule each: the races that random histories seldom reach.

Each function yields variants, so that it does not depend on the exact number of operations before a fault.
"""

import itertools

from stcp_encenado.fake_client.scenario import Behaviour, LogReplacement, ProbeBehaviour
from tests.simulation import steps
from tests.simulation.client import ClientScenario
from tests.simulation.environment import BUCKET_ONLY
from tests.simulation.faults import Fault, FaultType, Resource, Trigger
from tests.simulation.steps import AdvanceTime, OfferRetorno, QueueRemessa, RunAgent, RunClientManually

DIRECTED_HISTORIES = {}

_QUEUE_A, _QUEUE_B = QueueRemessa("A.REM", "first"), QueueRemessa("B.REM", "second")
_QUEUE_COPY_OF_A, _EXCEED_QUEUE_AGE = QueueRemessa("B.REM", "first"), AdvanceTime(25 * 60)
_OFFER_X = OfferRetorno("X.RET", b"first")
_TRANSMIT, _RECEIVE = RunAgent("transmissao"), RunAgent("recepcao")
_KILL_BEFORE_PUBLICATION = (Fault(FaultType.KILL, Resource.ENVELOPE),)
_LOSE_CLAIM_REPLIES = (Fault(FaultType.LOST_REPLY, Resource.CLAIM, count=2),)
# More than a cycle with one remessa performs on SAÍDA, `preparo` and `retidos`.
_MAX_OUTBOUND_OPERATIONS = 45


def _register_history(function):
    DIRECTED_HISTORIES[function.__name__] = function
    return function


def _run_cycle(mode, behaviour=Behaviour.SUCCESS, *, faults=(), **scenario):
    return RunAgent(mode, scenarios=(ClientScenario(behaviour=behaviour, **scenario),), faults=faults)


def _transmit_with_trigger(resource, index, *triggered_steps, faults=()):
    return RunAgent("transmissao", triggers=(Trigger(resource, index, triggered_steps),), faults=faults)


# Sends and moves


@_register_history
def send_beside_foreign_file():
    yield steps.AddOutboundFile(), _QUEUE_A, _TRANSMIT


@_register_history
def kill_during_send():
    for index in range(5):
        faults = (Fault(FaultType.KILL, Resource.CLIENT, index),)
        yield _QUEUE_A, _run_cycle("transmissao", Behaviour.NO_BACKUP, faults=faults), _RECEIVE


@_register_history
def kill_before_publication():
    yield _QUEUE_A, RunAgent("transmissao", faults=_KILL_BEFORE_PUBLICATION)


@_register_history
def refuse_remessa():
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL)


@_register_history
def kill_before_move():
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL, faults=(Fault(FaultType.KILL, Resource.OBJECT),))


@_register_history
def fail_withdrawal():
    for index in range(_MAX_OUTBOUND_OPERATIONS):
        faults = (Fault(FaultType.FILE_LOCKED, Resource.OUTBOUND, index),)
        yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL, faults=faults), RunClientManually()


@_register_history
def lose_evidence_of_send():
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.NO_BACKUP)
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REPLY_LOST)
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REPLY_LOST, max_log_lines=1)


@_register_history
def change_backup_stamp():
    for scenario in ({"timestamp_digits": 18}, {"backup_separator": "-"}):
        yield _QUEUE_A, _run_cycle("transmissao", **scenario)


@_register_history
def damage_staged_file():
    for is_deleted in (False, True):
        yield _QUEUE_A, _transmit_with_trigger(Resource.PROBE, 1, steps.DamageStagedFiles(is_deleted))


@_register_history
def damage_staged_file_after_check():
    yield _QUEUE_A, _transmit_with_trigger(Resource.CLAIM, 1, steps.DamageStagedFiles(is_deleted=False))


@_register_history
def filter_requests():
    for resource, index in itertools.product((Resource.CLAIM, Resource.ENVELOPE), range(2)):
        yield _QUEUE_A, RunAgent("transmissao", faults=(Fault(FaultType.FILTERED_REQUEST, resource, index),))


@_register_history
def filter_pause_check():
    faults = (Fault(FaultType.FILTERED_REQUEST, Resource.PAUSE, count=1000),)
    yield _TRANSMIT, RunAgent("pausar", BUCKET_ONLY), _QUEUE_A, RunAgent("transmissao", faults=faults)


@_register_history
def ignore_put_conditions():
    yield _QUEUE_A, steps.TransmitWithoutConditions()


@_register_history
def change_object_during_send():
    for step in (QueueRemessa("A.REM", "replacement"), steps.DeleteQueuedObject("A.REM")):
        yield _QUEUE_A, _transmit_with_trigger(Resource.CLIENT, 1, step)


@_register_history
def upload_equal_bytes_during_send():
    for resource in (Resource.CLAIM, Resource.CLIENT, Resource.ENVELOPE):
        yield _QUEUE_A, _transmit_with_trigger(resource, 1, _QUEUE_A)


@_register_history
def queue_name_in_another_case():
    yield _QUEUE_A, QueueRemessa("a.rem", "second")


@_register_history
def queue_refused_name_twice():
    yield QueueRemessa("X.TXT", "first"), _TRANSMIT, QueueRemessa("X.TXT", "second")


@_register_history
def corrupt_first_remessa():
    for is_in_bucket in (True, False):
        yield _QUEUE_A, _QUEUE_B, steps.CorruptInput("A.REM", is_in_bucket)


# Claims


@_register_history
def race_for_claim():
    for index in range(3):
        yield _QUEUE_A, _transmit_with_trigger(Resource.CLAIM, index, RunAgent("transmissao", machine=1))


@_register_history
def run_second_machine_during_send():
    yield _QUEUE_A, _transmit_with_trigger(Resource.CLIENT, 1, RunAgent("transmissao", machine=1))


@_register_history
def kill_cancellation_after_claim():
    yield _QUEUE_A, RunAgent("cancelar", name="A.REM", faults=_KILL_BEFORE_PUBLICATION)


@_register_history
def lose_claim_reply():
    yield _QUEUE_A, RunAgent("transmissao", faults=_LOSE_CLAIM_REPLIES)


@_register_history
def fail_sync_after_deposit():
    """The withdrawal fails too, and a manual run sends the file with no copy in BACKUP."""
    manual_run = RunClientManually(scenario=ClientScenario(behaviour=Behaviour.NO_BACKUP))
    for index in range(_MAX_OUTBOUND_OPERATIONS):
        faults = (Fault(FaultType.DISK_FULL, Resource.OUTBOUND, index, count=1000),)
        yield _QUEUE_A, RunAgent("transmissao", faults=faults), manual_run


@_register_history
def review_unused_claim_elsewhere():
    review = RunAgent("transmissao", machine=1, faults=_KILL_BEFORE_PUBLICATION)
    yield _QUEUE_A, RunAgent("transmissao", faults=_LOSE_CLAIM_REPLIES), AdvanceTime(120), review, _TRANSMIT


@_register_history
def clone_between_intent_and_claim():
    """The clone is paused, so that it discards the intent without competing for the claim."""
    clone = (steps.TakeSnapshot(), steps.CloneMachine(), RunAgent("pausar", 1), RunAgent("transmissao", 1))
    for index in range(3):
        send = _transmit_with_trigger(Resource.CLAIM, index, *clone, faults=_KILL_BEFORE_PUBLICATION)
        yield _QUEUE_A, send, RunAgent("retomar", 1), RunAgent("transmissao", 1)


@_register_history
def upgrade_with_open_intent():
    yield (steps.UpgradeFromGoAgent("GO.REM", ClientScenario(behaviour=Behaviour.NO_BACKUP)),)


@_register_history
def upgrade_with_file_in_backup():
    for has_published in (False, True):
        yield (steps.UpgradeFromGoAgent("GO.REM", has_published=has_published),)


@_register_history
def replace_machine_after_send():
    for resource in (Resource.ENVELOPE, Resource.OBJECT):
        yield _QUEUE_A, RunAgent("transmissao", faults=(Fault(FaultType.KILL, resource),)), steps.ReplaceMachine()


@_register_history
def publish_interrupted_send_from_claim():
    killed_cycle = RunAgent("transmissao", faults=(Fault(FaultType.KILL, Resource.OUTBOX),))
    yield _QUEUE_A, killed_cycle, steps.ResetLedger(is_restored=False), killed_cycle


@_register_history
def publish_elsewhere_during_admission():
    send = RunAgent("transmissao", machine=1, faults=(Fault(FaultType.KILL, Resource.OBJECT),))
    for resource in (Resource.ENVELOPE, Resource.CLAIM):
        yield _QUEUE_A, _transmit_with_trigger(resource, 0, send)


# The circuit breaker


@_register_history
def fail_connection():
    for behaviour in (Behaviour.NO_CONNECTION, Behaviour.IDENTITY_ERROR, Behaviour.STARTUP_FAILURE):
        yield _QUEUE_A, _run_cycle("transmissao", behaviour)


@_register_history
def fail_connection_after_probe():
    yield _QUEUE_A, _QUEUE_B, _run_cycle("transmissao", send_connection_code=10061)


@_register_history
def exit_silently():
    yield _RECEIVE, _QUEUE_A, _run_cycle("transmissao", Behaviour.SILENT_EXIT)


@_register_history
def answer_probe_oddly():
    yield _QUEUE_A, _run_cycle("transmissao", probe_result_code=2)
    for scenario in ({"probe_connection_code": 10061}, {"probe_behaviour": ProbeBehaviour.HANG}):
        yield _QUEUE_A, _run_cycle("transmissao", **scenario), _RECEIVE, _run_cycle("transmissao", **scenario)


@_register_history
def refuse_four_remessas():
    yield *(QueueRemessa(f"{letter}.REM", letter) for letter in "ABCD"), _run_cycle("transmissao", Behaviour.REFUSAL)


@_register_history
def reject_password():
    yield _run_cycle("recepcao", Behaviour.IDENTITY_ERROR), _RECEIVE


# Holds and decisions


@_register_history
def age_remessa():
    yield _QUEUE_A, _EXCEED_QUEUE_AGE
    yield _QUEUE_A, _EXCEED_QUEUE_AGE, RunAgent("liberar", name="A.REM"), _EXCEED_QUEUE_AGE


@_register_history
def upload_held_remessa_again():
    cycle_with_lost_reply = RunAgent("transmissao", faults=(Fault(FaultType.LOST_REPLY, Resource.INCIDENT),))
    for first_cycle, machine in itertools.product((cycle_with_lost_reply, _TRANSMIT), range(2)):
        yield _QUEUE_A, _EXCEED_QUEUE_AGE, first_cycle, steps.UploadAgain("A.REM"), RunAgent("transmissao", machine)


@_register_history
def replace_released_remessa():
    release = RunAgent("liberar", BUCKET_ONLY, "A.REM")
    yield _QUEUE_A, _EXCEED_QUEUE_AGE, _TRANSMIT, release, QueueRemessa("A.REM", "replacement"), _TRANSMIT


@_register_history
def copy_remessa_to_new_name():
    yield _QUEUE_A, _TRANSMIT, _QUEUE_COPY_OF_A, RunAgent("transmissao", 1)
    yield _QUEUE_A, _QUEUE_COPY_OF_A
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL), AdvanceTime(5), _QUEUE_COPY_OF_A


@_register_history
def cancel_first_of_equal_remessas():
    for machine in (0, BUCKET_ONLY):
        cancellation = RunAgent("cancelar", machine, "A.REM")
        yield _TRANSMIT, _QUEUE_A, _QUEUE_COPY_OF_A, cancellation, _TRANSMIT
        yield _TRANSMIT, _QUEUE_A, cancellation, AdvanceTime(5), _QUEUE_COPY_OF_A, _TRANSMIT


@_register_history
def queue_manually_sent_bytes():
    yield steps.AddOutboundFile(content="first"), RunClientManually(), _QUEUE_A, _TRANSMIT


@_register_history
def send_held_remessa_manually():
    yield _QUEUE_A, _EXCEED_QUEUE_AGE, _TRANSMIT, steps.SendQueuedManually("A.REM")
    yield _QUEUE_A, steps.SendQueuedManually("A.REM"), RunAgent("cancelar", name="A.REM")


@_register_history
def copy_failure_answered_as_sent():
    answer = RunAgent("resolver", BUCKET_ONLY, "A.REM", "enviado")
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL), answer, AdvanceTime(5), _QUEUE_COPY_OF_A, _TRANSMIT


@_register_history
def copy_reviewed_remessa():
    upgrade = steps.UpgradeFromGoAgent("GO.REM", ClientScenario(behaviour=Behaviour.NO_BACKUP))
    yield upgrade, QueueRemessa("B.REM", "GO.REM"), _TRANSMIT


@_register_history
def release_all_with_copy():
    yield _QUEUE_A, _TRANSMIT, _QUEUE_COPY_OF_A, _TRANSMIT, RunAgent("liberar", BUCKET_ONLY)


@_register_history
def cancel_held_remessa():
    yield _QUEUE_A, _EXCEED_QUEUE_AGE, _TRANSMIT, RunAgent("cancelar", BUCKET_ONLY, "A.REM")


@_register_history
def acknowledge_hold():
    yield _QUEUE_A, _EXCEED_QUEUE_AGE, _TRANSMIT, RunAgent("resolver", name="A.REM", result="ciente"), _TRANSMIT


@_register_history
def pause_during_send():
    for machine in (0, 1, BUCKET_ONLY):
        yield _QUEUE_A, _QUEUE_B, _transmit_with_trigger(Resource.CLIENT, 1, RunAgent("pausar", machine))


@_register_history
def pause_with_bucket_down():
    pause = RunAgent("pausar", faults=(Fault(FaultType.BUCKET_ERROR, count=1000),))
    yield _QUEUE_A, pause, _TRANSMIT, RunAgent("transmissao", 1)
    for index in range(2):
        failed_upload = RunAgent("transmissao", faults=(Fault(FaultType.BUCKET_ERROR, Resource.PAUSE, index),))
        yield _QUEUE_A, pause, failed_upload


@_register_history
def decide_before_first_cycle():
    yield _QUEUE_A, RunAgent("pausar", BUCKET_ONLY), RunAgent("cancelar", BUCKET_ONLY, "A.REM")


@_register_history
def cancel_during_send():
    yield _QUEUE_A, _transmit_with_trigger(Resource.CLIENT, 0, RunAgent("cancelar", 1, "A.REM"))


@_register_history
def send_during_cancellation():
    for index in range(3):
        triggers = (Trigger(Resource.CLAIM, index, (_TRANSMIT,)),)
        yield _QUEUE_A, RunAgent("cancelar", name="A.REM", triggers=triggers)


@_register_history
def resolve_incident():
    for result in ("ciente", "nao-enviado"):
        for behaviour in (Behaviour.REPLY_LOST, Behaviour.RETRANSMISSION):
            yield _QUEUE_A, _run_cycle("transmissao", behaviour), RunAgent("resolver", name="A.REM", result=result)


@_register_history
def correct_answer():
    for first, second in itertools.permutations(("nao-enviado", "enviado")):
        answers = RunAgent("resolver", 0, "A.REM", first), RunAgent("resolver", BUCKET_ONLY, "A.REM", second)
        yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REPLY_LOST), *answers


@_register_history
def deny_logged_send():
    answer = RunAgent("resolver", BUCKET_ONLY, "A.REM", "nao-enviado")
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.NO_BACKUP), answer


@_register_history
def deny_send_with_backup_copy():
    """A reviewer on another machine publishes `revisao` while the first machine, which sent the file, is down."""
    killed_cycle = RunAgent("transmissao", faults=(Fault(FaultType.KILL, Resource.OUTBOX),))
    review = _QUEUE_A, killed_cycle, AdvanceTime(120), RunAgent("transmissao", 1)
    yield *review, RunAgent("resolver", 0, "A.REM", "nao-enviado")
    yield *review, _TRANSMIT, RunAgent("resolver", BUCKET_ONLY, "A.REM", "nao-enviado")


@_register_history
def lose_machine_before_incident():
    faults = (Fault(FaultType.BUCKET_ERROR, Resource.INCIDENT, index=2, count=1000),)
    yield _QUEUE_A, _run_cycle("transmissao", Behaviour.REFUSAL, faults=faults), steps.ReplaceMachine()


@_register_history
def upload_again_before_incident():
    for index in range(4):
        faults = (Fault(FaultType.KILL, Resource.INCIDENT, index),)
        review = _run_cycle("transmissao", Behaviour.REPLY_LOST, faults=faults)
        yield _QUEUE_A, review, steps.ReplaceMachine(), steps.UploadAgain("A.REM")


@_register_history
def open_incident_with_bucket_down():
    faults = (Fault(FaultType.BUCKET_ERROR, Resource.INCIDENT, count=1000),)
    yield _OFFER_X, _run_cycle("recepcao", faults=faults, refused_retornos="^X")


@_register_history
def queue_name_three_times():
    yield (_QUEUE_A, _TRANSMIT) * 3


# Reception


@_register_history
def receive_same_name_twice():
    second = OfferRetorno("X.RET", b"second")
    yield _OFFER_X, _RECEIVE, second
    yield _RECEIVE, _OFFER_X, RunClientManually(), second, _run_cycle("recepcao", overwrites_inbound=True)


@_register_history
def overwrite_retornos_manually():
    manual_run = RunClientManually(scenario=ClientScenario(overwrites_inbound=True))
    second, third = OfferRetorno("X.RET", b"second"), OfferRetorno("X.RET", b"third")
    yield _RECEIVE, _OFFER_X, manual_run, second, manual_run, AdvanceTime(5), third, manual_run


@_register_history
def copy_processed_retorno():
    yield _OFFER_X, _RECEIVE, AdvanceTime(5), steps.AddInboundFile("X.RET", b"first")


@_register_history
def set_clock_back_during_reception():
    for resource, index in ((Resource.INBOUND, 2), (Resource.CLIENT, 2)):
        reception = RunAgent("recepcao", triggers=(Trigger(resource, index, (steps.SetClockBack(2),)),))
        yield _OFFER_X, OfferRetorno("Y.RET", b"second"), reception


@_register_history
def refuse_retorno():
    yield _OFFER_X, _run_cycle("recepcao", refused_retornos="^X")
    yield _RECEIVE, _OFFER_X, RunClientManually(), OfferRetorno("X.RET", b"second"), RunClientManually()


@_register_history
def truncate_retorno():
    yield _RECEIVE, _OFFER_X, RunClientManually(), steps.TruncateInboundFile("X.RET")


@_register_history
def replace_log_between_cycles():
    yield _RECEIVE, steps.ReplaceLog(LogReplacement.TRUNCATE), _OFFER_X, RunClientManually()
    yield _OFFER_X, _RECEIVE, steps.ReplaceLog(LogReplacement.ROTATE), OfferRetorno("Y.RET", b"2"), RunClientManually()
