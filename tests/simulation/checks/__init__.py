"""The invariants. They know nothing about particular histories, and use none of the agent's code."""

from tests.simulation.checks import bucket, circuit_breaker, decisions, holds, incidents, inspection, remessas, retornos

# These hold after every step.
SAFETY_CHECKS = (
    incidents.check_no_unexpected_errors,
    remessas.check_at_most_once,
    remessas.check_delivered_bytes,
    remessas.check_outcome_evidence,
    holds.check_bytes_not_resent,
    holds.check_holds_obeyed,
    holds.check_holds_justified,
    remessas.check_cycle_progress,
    bucket.check_no_data_loss,
    bucket.check_shared_records_kept,
    bucket.check_claim_protocol,
    bucket.check_bucket_only,
    circuit_breaker.check_circuit_breaker,
    circuit_breaker.check_probe_progress,
    decisions.check_pause,
    decisions.check_cancellations,
    decisions.check_resolutions,
    incidents.check_closures,
    incidents.check_heartbeat,
)
# These hold once the cycles are idle, while a corrupt input still waits for its repair.
ISOLATION_CHECKS = (remessas.check_remessas_finished, remessas.check_valid_remessas_sent)
# These hold once the faults have stopped and the cycles have nothing left to do.
LIVENESS_CHECKS = (
    incidents.check_no_unexpected_errors,
    remessas.check_remessas_finished,
    remessas.check_valid_remessas_sent,
    retornos.check_retornos_stored,
    retornos.check_provenance,
    retornos.check_backend_correlation,
    bucket.check_bucket_only,
    incidents.check_incidents_opened,
    incidents.check_incidents_reported,
    inspection.check_conclusions,
)
