"""The ledger: JSON records in a local directory, with one repository for each record type."""
