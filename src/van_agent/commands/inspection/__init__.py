"""`conferir`: everything known about one file. It changes nothing."""

from van_agent.commands.inspection.bucket_sources import BucketSources
from van_agent.commands.inspection.inspector import Inspector
from van_agent.commands.inspection.local_sources import LocalSources
from van_agent.commands.verification import CopyHasher
from van_agent.services import Services


def inspect_file(services: Services) -> None:
    ledger, bucket, spool = services.ledger, services.bucket, services.spool
    local = LocalSources(bucket.keys, ledger, bucket, spool.outbound, spool.inbound, spool.log, spool.take_snapshot)
    remote = BucketSources(bucket.keys, bucket.store, bucket.envelopes, bucket.claims, ledger.remessas)
    Inspector(local, remote, CopyHasher(bucket.store), services.reporter).inspect_file(services.request.names[0])
