"""Protobuf without generated code: schemas that are built from a table, and a scanner of the wire format."""
