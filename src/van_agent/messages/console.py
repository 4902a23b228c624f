"""Labels and the closing summary."""

from collections.abc import Mapping

from van_agent.domain.events import Severity

SEVERITY_LABELS = {
    Severity.OK: "OK",
    Severity.INFO: "INFO",
    Severity.WARNING: "AVISO",
    Severity.ATTENTION: "ATENÇÃO",
    Severity.ERROR: "ERRO",
    Severity.ORPHAN: "ÓRFÃO",
    Severity.BLOCK: "BLOQUEIO",
    Severity.CONFIGURATION: "CORRIJA",
}
ORPHANS_HEADING = "AÇÃO HUMANA NECESSÁRIA"
LIMIT = "(limite: {limit})"
MORE_ITEMS = "e mais {count}"
MORE_NAMES = "e mais {count}; a lista inteira está em van-agent extrato"
PROGRESS = "Em andamento há {seconds:.0f} s"
PROGRESS_COUNTS = ": {done_count} de {total_count}"
CLOSING_LINE = "Resumo: {summary}. Código de saída: {exit_code}."

_COUNTED_SEVERITIES = {
    Severity.WARNING: "avisos",
    Severity.ERROR: "erros",
    Severity.ORPHAN: "órfãos",
    Severity.CONFIGURATION: "a corrigir",
}


def describe_summary(result_counts: Mapping[str, int], severity_counts: Mapping[Severity, int], exit_code: int) -> str:
    """Counts only: the heartbeat sends this text to a third party."""
    counts = [
        *result_counts.items(),
        *((label, severity_counts.get(key, 0)) for key, label in _COUNTED_SEVERITIES.items()),
    ]
    if severity_counts.get(Severity.BLOCK):
        state = "parado, à espera de uma pessoa"
    elif exit_code:
        state = "há problemas"
    elif severity_counts.get(Severity.ATTENTION):
        state = "concluído, mas algo precisa de uma pessoa"
    else:
        state = "concluído" if any(severity_counts.values()) else "nada a fazer"
    listed_counts = "; ".join(f"{label}: {count}" for label, count in counts if count)
    return f"{state} ({listed_counts})" if listed_counts else state
