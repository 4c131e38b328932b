"""The replication of both source documents, and its extensions. The library never imports it."""
