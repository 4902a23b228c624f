"""Keeps each arrival's manifest in step with its directory.

A manifest is written before its files are renamed, and loses an entry after the file is archived. An entry whose
file is not in the directory is therefore still in ENTRADA, or archived, or missing.
"""

from collections.abc import Iterable

from van_agent.cycle.inbound.missing import MissingRetornoDetector
from van_agent.cycle.inbound.provenance import LogWindow, ProvenanceTracker
from van_agent.domain.provenance import ArrivalManifest, Provenance
from van_agent.spool.inbound import ArrivalDirectory, InboundListing


class ManifestRepository:
    def __init__(self, tracker: ProvenanceTracker, missing: MissingRetornoDetector) -> None:
        self._tracker, self._missing = tracker, missing

    def reconcile_manifest(self, arrival: ArrivalDirectory, inbound: InboundListing, window: LogWindow) -> list[str]:
        """Return the names whose rename is still to be done, and remove the other entries that have no file."""
        entries = _read_manifest(arrival).files
        unmoved_names, removed_names = [], []
        for name in sorted(entries.keys() - arrival.list_file_names()):
            if not inbound.may_hold_content(name, entries[name].sha256):
                self._missing.check_seen_file(name, entries[name].sha256, arrival.name)
                removed_names.append(name)
            elif window.get_provenance(name).lines:  # The same bytes with new lines are a new arrival.
                removed_names.append(name)
            else:
                unmoved_names.append(name)
        if removed_names:
            self.remove_entries(arrival, removed_names)
        return unmoved_names

    def load_provenance(self, arrival: ArrivalDirectory, *, has_run_lines: bool) -> dict[str, Provenance]:
        """Record on disk, before any upload, whether the absence of a line counts against a file."""
        manifest = _read_manifest(arrival)
        decided = {
            name: item.replace_fields(was_log_read=has_run_lines, awaits_run=False)
            for name, item in manifest.files.items()
            if item.awaits_run
        }
        if decided:
            arrival.write_manifest(manifest.replace_fields(files=manifest.files | decided))
        return manifest.files | decided

    def remove_entries(self, arrival: ArrivalDirectory, names: Iterable[str]) -> None:
        """Delete an empty arrival, unless its manifest has the only copy of the checkpoint."""
        manifest, removed_names = _read_manifest(arrival), set(names)
        entries = {name: item for name, item in manifest.files.items() if name not in removed_names}
        is_needed = entries or (manifest.checkpoint and not self._tracker.is_ledger_current)
        if not (is_needed or arrival.list_file_names()):
            arrival.delete_directory()
        elif len(entries) < len(manifest.files):
            arrival.write_manifest(manifest.replace_fields(files=entries))


def _read_manifest(arrival: ArrivalDirectory) -> ArrivalManifest:
    return arrival.read_manifest() or ArrivalManifest(files={})
