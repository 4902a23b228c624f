"""`conferir`: everything known about one file. It changes nothing."""
