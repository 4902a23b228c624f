"""The mutations: each replaces one piece of the agent's source, and names the directed history that detects it."""

from typing import NamedTuple


class Mutation(NamedTuple):
    title: str
    history_name: str
    path: str
    original: str
    replacement: str


MUTATIONS = [
    # Durability and the order of a send
    Mutation("a file is not synced", "refuse_remessa", "system/files.py", "os.fsync(target.fileno())", "pass"),
    Mutation("a rename is not synced", "refuse_remessa", "system/files.py", "sync_directory(target.parent)", "pass"),
    Mutation(
        "a file is not withdrawn", "refuse_remessa", "spool/outbound.py", "files.rename_file(source, target)", "pass"
    ),
    Mutation(
        "a failed withdrawal counts as done",
        "fail_withdrawal",
        "cycle/outbound/sender.py",
        "dict.fromkeys(names, SpoolState.UNKNOWN)",
        "dict.fromkeys(names, SpoolState.WITHDRAWN)",
    ),
    Mutation(
        "stale files stay in SAÍDA",
        "kill_during_send",
        "cycle/outbound/sender.py",
        "if ledger.remessas.has_record(name):",
        "if False:",
    ),
    Mutation(
        "a send has no filter",
        "send_beside_foreign_file",
        "stcp/client.py",
        '"S", "-f", build_name_filter(names))',
        '"S")',
    ),
    Mutation(
        "the outbox is not replayed",
        "kill_before_publication",
        "cycle/outbox.py",
        "in self._ledger.outbox.list_paths_to_replay():",
        "in ():",
    ),
    # Claims
    Mutation(
        "claim rule 1: no intent precedes the claim",
        "race_for_claim",
        "cycle/outbound/claims.py",
        "self._remessas.write_intent(candidate.name, candidate.get_queued(), claim.token)",
        "pass",
    ),
    Mutation(
        "claim rule 1: any 412 is a lost reply",
        "race_for_claim",
        "cycle/outbound/claims.py",
        "raise ClaimLostError from None",
        "pass",
    ),
    Mutation(
        "claim rule 2: an outcome needs no claim",
        "queue_refused_name_twice",
        "cycle/outbound/outcomes.py",
        "self._claims.claim_for_outcome(candidate, envelope, described)",
        "pass",
    ),
    Mutation(
        "claim rule 2: a claim's envelope is ignored",
        "kill_cancellation_after_claim",
        "cycle/outbound/admission.py",
        "if claim and claim.envelope:",
        "if False:",
    ),
    Mutation(
        "claim rule 3: an unused token is not recorded",
        "lose_claim_reply",
        "cycle/outbound/claims.py",
        "self._remessas.mark_token_unused(token)",
        "pass",
    ),
    Mutation(
        "claim rule 3: an unused token overrides an envelope",
        "review_unused_claim_elsewhere",
        "cycle/outbound/admission.py",
        " and not claim.envelope else claim",
        " else claim",
    ),
    Mutation(
        "claim rule 3: a file that is no longer staged is abandoned",
        "fail_sync_after_deposit",
        "cycle/outbound/sender.py",
        "if self._spool.outbound.is_staged(name):",
        "if True:",
    ),
    Mutation(
        "claim rule 4: a clone records the token as unused",
        "clone_between_intent_and_claim",
        "cycle/outbound/outcomes.py",
        "self._ledger.remessas.delete_intent(name)",
        "self._ledger.remessas.mark_token_unused(candidate.record.token); self._ledger.remessas.delete_intent(name)",
    ),
    Mutation(
        "claim rule 4: an intent with no token is abandoned",
        "upgrade_with_open_intent",
        "cycle/outbound/admission.py",
        " and self.record.token and not self.owns_claim",
        " and not self.owns_claim",
    ),
    Mutation(
        "claim rule 5: another machine's claim counts as absent",
        "run_second_machine_during_send",
        "cycle/outbound/loader.py",
        "self._ledger.remessas.is_token_unused(claim.record.token)",
        "not record",
    ),
    Mutation(
        "claim rule 5: a recent claim is reviewed",
        "run_second_machine_during_send",
        "cycle/outbound/admission.py",
        "if has_expired else",
        "if True else",
    ),
    Mutation(
        "claim rule 5: a claim never expires",
        "replace_machine_after_send",
        "cycle/outbound/admission.py",
        "if has_expired else",
        "if False else",
    ),
    Mutation(
        "claim rule 6: an unfinished move is a duplicate",
        "replace_machine_after_send",
        "cycle/outbound/admission.py",
        "(queued and claim and claim.describes_object(queued))",
        "False",
    ),
    Mutation(
        "claim rule 6: the claim is read before the outcome",
        "publish_elsewhere_during_admission",
        "cycle/outbound/loader.py",
        "outcome = self._bucket.envelopes.read_outcome(name)\n        claim = self._bucket.claims.read_claim(name)",
        "claim = self._bucket.claims.read_claim(name)\n        outcome = self._bucket.envelopes.read_outcome(name)",
    ),
    # Outcomes
    Mutation(
        "every remessa is refused",
        "send_beside_foreign_file",
        "cycle/outbound/admission.py",
        "if not self.name_pattern.fullmatch(name):",
        "if True:",
    ),
    Mutation(
        "every send is revisao",
        "send_beside_foreign_file",
        "domain/outcome.py",
        "return Classification(TransferStatus.SENT)",
        "return Classification(TransferStatus.REVIEW, ReviewReason.LOG_INCOMPLETE)",
    ),
    Mutation(
        "the exit code proves a send",
        "lose_evidence_of_send",
        "domain/evidence.py",
        "return self.spool_state is SpoolState.GONE and self.is_in_backup",
        "return self.run.process.exit_code == 0",
    ),
    Mutation(
        "a connection reset is a refusal",
        "lose_evidence_of_send",
        "domain/evidence.py",
        "codes.is_rejection(line.result)",
        "line.result",
    ),
    Mutation(
        "an incomplete log proves a failure",
        "lose_evidence_of_send",
        "domain/outcome.py",
        "or run.is_log_complete:",
        "or run.has_exited:",
    ),
    Mutation(
        "an interrupted send needs no BACKUP copy",
        "kill_during_send",
        "domain/outcome.py",
        "if is_gone and evidence.has_verified_backup else",
        "if is_gone else",
    ),
    # Moves
    Mutation(
        "a replaced object is moved as sent",
        "change_object_during_send",
        "bucket/remessas.py",
        "if queued and self._store.has_content(queued, etag=etag, sha256=sha256):",
        "if queued:",
    ),
    Mutation(
        "a move trusts whatever is at its target",
        "queue_refused_name_twice",
        "bucket/store.py",
        "if target.etag == source.etag or target.size != source.size:\n            return target.etag == source.etag",
        "if target:\n            return True",
    ),
    Mutation(
        "sent bytes are not restored from BACKUP",
        "change_object_during_send",
        "cycle/outbox.py",
        "self._bucket.remessas.upload_processed(name, path)",
        "pass",
    ),
    # Isolation and the circuit breaker
    Mutation(
        "a bad file stops the queue",
        "corrupt_first_remessa",
        "cycle/outbound/queue.py",
        "with self._reporter.isolate_errors(name, text.STAYS_QUEUED):",
        "if True:",
    ),
    Mutation(
        "no probe after a failed run",
        "fail_connection",
        "cycle/transmission.py",
        "if self._breaker.needs_probe:",
        "if False:",
    ),
    Mutation(
        "unconfirmed runs never block",
        "refuse_four_remessas",
        "domain/breaker_rules.py",
        "MAX_UNCONFIRMED_RUNS = 3",
        "MAX_UNCONFIRMED_RUNS = 99",
    ),
    Mutation(
        "reception ignores an identity block",
        "reject_password",
        "cycle/reception.py",
        " and not self._breaker.blocks_reception",
        "",
    ),
    # Holds and decisions
    Mutation(
        "no age hold", "age_remessa", "cycle/outbound/admission.py", "is_too_old=is_too_old and", "is_too_old=False and"
    ),
    Mutation(
        "no content hold",
        "copy_remessa_to_new_name",
        "cycle/outbound/admission.py",
        "if key not in covered_names",
        "if False",
    ),
    Mutation(
        "a falha does not end the content hold",
        "copy_remessa_to_new_name",
        "cycle/outbound/admission.py",
        "if not failed_at or failed_at > queued.modified",
        "",
    ),
    Mutation(
        "a release never expires",
        "age_remessa",
        "cycle/outbound/admission.py",
        " and now - release.timestamp <= policy.release_lifetime",
        "",
    ),
    Mutation(
        "a paused cycle deletes a hold's incident",
        "pause_with_held_remessa",
        "cycle/outbound/holds.py",
        ".get(incident.name, incident.key)",
        ".get(incident.name)",
    ),
    Mutation(
        "the pause is ignored",
        "pause_during_send",
        "ledger/decisions.py",
        "return files.stat_or_none(self._path) is not None",
        "return False",
    ),
    Mutation(
        "the pause is read once a cycle",
        "pause_during_send",
        "ledger/decisions.py",
        "return files.stat_or_none(self._path) is not None",
        "return vars(self).setdefault('cached', files.stat_or_none(self._path) is not None)",
    ),
    Mutation(
        "a cancellation that loses the claim continues",
        "send_during_cancellation",
        "commands/decisions.py",
        "if not loader.load_history(name, candidate.queued).claim:\n                raise",
        "return loader.load_history(name, candidate.queued).claim, envelope",
    ),
    Mutation(
        "a cancellation ignores a send in progress",
        "cancel_during_send",
        "commands/decisions.py",
        "if rejection := _get_rejection_reason(services, candidate):",
        "if (rejection := _get_rejection_reason(services, candidate)) and (candidate.outcome or not claim):",
    ),
    Mutation(
        "nao-enviado ignores BACKUP",
        "resolve_incident",
        "commands/decisions.py",
        "[*traces.backup, *traces.outbound]",
        "[]",
    ),
    Mutation(
        "conferir takes the first answer",
        "correct_answer",
        "commands/inspection/inspector.py",
        "for entry in reversed(timeline))",
        "for entry in timeline)",
    ),
    # Incidents
    Mutation(
        "a second duplicate opens no incident",
        "queue_name_three_times",
        "cycle/outbox.py",
        'key if is_duplicate else ""',
        '""',
    ),
    Mutation(
        "a second missing retorno opens no incident",
        "overwrite_retornos_manually",
        "cycle/inbound/collection.py",
        "(line.file_name, line.stamp)",
        '(line.file_name, "")',
    ),
    Mutation(
        "the heartbeat ignores incidents",
        "refuse_remessa",
        "commands/alerts.py",
        "self.has_unacknowledged_incident or ",
        "",
    ),
    Mutation(
        "revisao opens no incident",
        "resolve_incident",
        "domain/incidents.py",
        "kinds.append(IncidentKind.REVIEW)",
        "pass",
    ),
    Mutation(
        "ciente closes a revisao",
        "resolve_incident",
        "domain/incidents.py",
        "return resolution is not Resolution.ACKNOWLEDGED",
        "return True",
    ),
    # Reception
    Mutation(
        "the archive is overwritten",
        "receive_same_name_twice",
        "spool/inbound.py",
        "if not files.stat_or_none(target):",
        "if not files.delete_file(target):",
    ),
    Mutation(
        "ENTRADA is not emptied before the run",
        "receive_same_name_twice",
        "cycle/inbound/collection.py",
        "self._move_files(moves, inbound)",
        "self._move_files(moves if run else [], inbound)",
    ),
    Mutation(
        "an uncorrelated duplicate gets an envelope",
        "copy_processed_retorno",
        "cycle/inbound/upload.py",
        "if is_duplicate and not info.is_correlated:",
        "if False:",
    ),
    Mutation(
        "a truncated retorno is correlated",
        "truncate_retorno",
        "domain/provenance.py",
        " and size >= (last_line.size or 0)",
        "",
    ),
    Mutation(
        "a replaced log is read from the old offset",
        "replace_log_between_cycles",
        "stcp/log.py",
        "is_trusted = _compute_fingerprint(source, offset) == fingerprint",
        "pass",
    ),
]
