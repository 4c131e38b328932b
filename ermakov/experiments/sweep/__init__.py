"""What all studies share: the `Study` base class, jobs, workers, records, tables and figures."""
