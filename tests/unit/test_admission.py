"""From the facts about a queued name to a decision, and the holds among those decisions."""

import re
from datetime import timedelta

import pytest

from tests.support.samples import CREATED_AT, INVALID_NAME, A, B, C, format_go_envelope, get_claim_key
from van_agent.bucket.shared_records import Claim, Versioned
from van_agent.cycle.outbound.admission import (
    AdmissionAction,
    AdmissionPolicy,
    Candidate,
    HoldHistory,
    compute_hold,
    decide_admission,
)
from van_agent.domain.envelope import parse_envelope
from van_agent.domain.incidents import DecisionKind, Hold, Incident, IncidentKind, OperatorDecision
from van_agent.domain.outcome import SpoolTraces
from van_agent.domain.storage import ObjectMetadata
from van_agent.ledger.repository import RemessaRecord

NOW = CREATED_AT
SECOND, HOUR, DAY = timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)
POLICY = AdmissionPolicy(
    name_pattern=re.compile(r"^PAG_.+\.REM$"),
    max_name_length=len(A),
    max_queue_age=DAY,
    release_lifetime=DAY,
    claim_timeout=HOUR,
)
QUEUED = ObjectMetadata(f"saida/{A}", '"etag"', 968, NOW - HOUR, "a" * 64)
OLD_QUEUED = QUEUED._replace(modified=NOW - DAY - SECOND)
OUTCOME = parse_envelope(format_go_envelope(A, "falha").decode())
DONE = RemessaRecord(name=A, state="done", status="transmitido", registered_at=NOW)
AGE_HOLD, CONTENT_HOLD = Hold(True), Hold(False, (B,))
IN_BACKUP, IN_OUTBOUND, IN_WITHDRAWN = SpoolTraces(backup=[A]), SpoolTraces(outbound=[A]), SpoolTraces(withdrawn=[A])


def build_intent(token):
    return RemessaRecord(name=A, state="intent", registered_at=NOW, token=token)


def build_claim(token="theirs", *, age=timedelta(), **fields):
    fields = {"etag": QUEUED.etag, "queued_at": QUEUED.modified} | fields
    claim = Claim(name=A, token=token, machine="M", registered_at=NOW - 100 * DAY, **fields)
    return Versioned(claim, ObjectMetadata(get_claim_key(A), '"claim"', 1, NOW - age))


def build_holds(hold, *, open_ids=(), release=None):
    incident = Incident(kind=IncidentKind.HOLD, name=A, occurrence="000001", timestamp=NOW).replace_hold(hold)
    return HoldHistory(open_ids, "000002", incident, release)


def build_released_holds(hold, *, age=timedelta(), sha256=QUEUED.sha256):
    author = {"user": "U", "machine": "M", "timestamp": NOW - age}
    return build_holds(hold, release=OperatorDecision(kind=DecisionKind.RELEASE, name=A, sha256=sha256, **author))


OPEN_HOLDS = build_holds(AGE_HOLD, open_ids=("000001",))


def admit_facts(*, name=A, queued=QUEUED, traces=None, **facts):
    return decide_admission(Candidate(name, queued, **facts), traces or SpoolTraces(), (), POLICY, NOW)


ADMISSION_CASES = {
    "no history": ({}, "SEND"),
    "deleted object": ({"queued": None}, "NOT_QUEUED"),
    "unusable key with a record": ({"name": "sub/A", "record": DONE}, "MOVE_UNUSABLE_KEY"),
    "open outbox entry": ({"has_outbox_entry": True, "record": DONE, "outcome": OUTCOME}, "AWAIT_OUTBOX"),
    "outcome alone": ({"outcome": OUTCOME}, "PUBLISH_DUPLICATE"),
    "outcome of an invalid name": ({"outcome": OUTCOME, "name": INVALID_NAME}, "PUBLISH_DUPLICATE"),
    "done record alone": ({"record": DONE}, "PUBLISH_RECORDED_OUTCOME"),
    "outcome and old intent": ({"outcome": OUTCOME, "record": build_intent(None)}, "FINISH_MOVE"),
    "rule 1, own claim": ({"record": build_intent("t"), "stored_claim": build_claim("t")}, "DECIDE_INTERRUPTED_SEND"),
    "rule 2": ({"stored_claim": build_claim(envelope_text=OUTCOME.text)}, "PUBLISH_CLAIMED_OUTCOME"),
    "rule 3": ({"stored_claim": build_claim(), "is_claim_token_unused": True}, "SEND"),
    "rule 3, held": ({"stored_claim": build_claim(), "is_claim_token_unused": True, "queued": OLD_QUEUED}, "HOLD"),
    "rule 3, with a trace": (
        {"stored_claim": build_claim(), "is_claim_token_unused": True, "traces": IN_BACKUP},
        "REVIEW_UNRECORDED_TRACES",
    ),
    "rule 3, with an envelope": (
        {"stored_claim": build_claim(envelope_text=OUTCOME.text), "is_claim_token_unused": True},
        "PUBLISH_CLAIMED_OUTCOME",
    ),
    "rule 4, no claim": ({"record": build_intent("t")}, "SEND"),
    "rule 4, other token": ({"record": build_intent("t"), "stored_claim": build_claim()}, "AWAIT_FOREIGN_CLAIM"),
    "rule 4, no token": ({"record": build_intent(None)}, "DECIDE_INTERRUPTED_SEND"),
    "rule 5, at the limit": ({"stored_claim": build_claim(age=HOUR)}, "AWAIT_FOREIGN_CLAIM"),
    "rule 5, expired": ({"stored_claim": build_claim(age=HOUR + SECOND)}, "REVIEW_EXPIRED_CLAIM"),
    "rule 5, BACKUP": ({"stored_claim": build_claim(), "traces": IN_BACKUP}, "DECIDE_INTERRUPTED_SEND"),
    "rule 5, SAIDA": ({"stored_claim": build_claim(), "traces": IN_OUTBOUND}, "DECIDE_INTERRUPTED_SEND"),
    "rule 5, retidos": ({"stored_claim": build_claim(), "traces": IN_WITHDRAWN}, "DECIDE_INTERRUPTED_SEND"),
    "rule 6": ({"outcome": OUTCOME, "stored_claim": build_claim()}, "FINISH_MOVE"),
    "rule 6, other ETag": ({"outcome": OUTCOME, "stored_claim": build_claim(etag='"x"')}, "PUBLISH_DUPLICATE"),
    "rule 6, other time": ({"outcome": OUTCOME, "stored_claim": build_claim(queued_at=NOW - DAY)}, "PUBLISH_DUPLICATE"),
    "rule 6, no token": ({"outcome": OUTCOME, "record": DONE}, "FINISH_MOVE"),
    "rule 6, no token, newer object": (
        {"outcome": OUTCOME, "record": DONE, "queued": QUEUED._replace(modified=NOW + SECOND)},
        "PUBLISH_DUPLICATE",
    ),
    "rule 6, no token, other bytes": ({"outcome": OUTCOME, "record": DONE, "traces": IN_BACKUP}, "PUBLISH_DUPLICATE"),
    "in falhas": ({"final_prefixes": ["falhas/"]}, "REVIEW_UNRECORDED_TRACES"),
    "trace of an invalid name": ({"name": INVALID_NAME, "traces": IN_WITHDRAWN}, "REVIEW_UNRECORDED_TRACES"),
    "old and invalid": ({"name": INVALID_NAME, "queued": OLD_QUEUED}, "REFUSE"),
    "old": ({"queued": OLD_QUEUED}, "HOLD"),
    "old and released": ({"queued": OLD_QUEUED, "holds": build_released_holds(AGE_HOLD)}, "SEND"),
    "open hold on a new object": ({"holds": OPEN_HOLDS}, "AWAIT_RELEASE"),
    "open hold on an empty object": ({"holds": OPEN_HOLDS, "queued": QUEUED._replace(size=0)}, "AWAIT_RELEASE"),
    "open hold, with a trace": ({"holds": OPEN_HOLDS, "traces": IN_BACKUP}, "REVIEW_UNRECORDED_TRACES"),
}


@pytest.mark.parametrize(("facts", "expected_action"), ADMISSION_CASES.values(), ids=ADMISSION_CASES)
def test_first_matching_rule_decides(facts, expected_action):
    assert admit_facts(**facts).action is AdmissionAction[expected_action]


@pytest.mark.parametrize(
    ("name", "size", "expected_reason"),
    [
        (A, 1, None),
        (A, 1024**3, None),
        (A, 1024**3 + 1, "recusa-conteudo:tamanho"),
        (A, 0, "recusa-conteudo:vazio"),
        (A.replace("_", "__"), 0, "recusa-nomenclatura:comprimento"),
        (A + ".TXT", 0, "recusa-nomenclatura:padrao"),
    ],
)
def test_refusal_reasons_and_their_order(name, size, expected_reason):
    assert admit_facts(name=name, queued=QUEUED._replace(size=size)).reason == expected_reason


HOLD_CASES = {
    "at the age limit": ({"queued": QUEUED._replace(modified=NOW - DAY)}, None),
    "over the age limit": ({"queued": OLD_QUEUED}, AGE_HOLD),
    "other name": ({"same_content_names": [B]}, CONTENT_HOLD),
    "closed with no release": ({"holds": build_holds(CONTENT_HOLD)}, CONTENT_HOLD),
    "release of other bytes": ({"holds": build_released_holds(AGE_HOLD, sha256="b" * 64)}, AGE_HOLD),
    "release at its limit": ({"queued": OLD_QUEUED, "holds": build_released_holds(AGE_HOLD, age=DAY)}, None),
    "expired release": ({"holds": build_released_holds(AGE_HOLD, age=DAY + SECOND)}, AGE_HOLD),
    "content release": ({"same_content_names": [B.lower()], "holds": build_released_holds(CONTENT_HOLD)}, None),
    "age release, then a copy": (
        {"same_content_names": [B], "holds": build_released_holds(AGE_HOLD)},
        Hold(True, (B,)),
    ),
    "content release, then age": (
        {"queued": OLD_QUEUED, "holds": build_released_holds(CONTENT_HOLD)},
        Hold(True, (B,)),
    ),
    "content release, then another copy": (
        {"same_content_names": [C], "holds": build_released_holds(CONTENT_HOLD)},
        Hold(False, (B, C)),
    ),
}


@pytest.mark.parametrize(("facts", "expected_hold"), HOLD_CASES.values(), ids=HOLD_CASES)
def test_next_hold_keeps_earlier_reasons_unless_a_valid_release_covers_all(facts, expected_hold):
    assert compute_hold(Candidate(**{"name": A, "queued": QUEUED} | facts), (), POLICY, NOW) == expected_hold


def test_name_known_from_both_the_index_and_backup_is_one_reason():
    assert compute_hold(Candidate(A, QUEUED, same_content_names=[B]), [B, C], POLICY, NOW) == Hold(False, (B, C))
