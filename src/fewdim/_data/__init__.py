"""From users' files and frames to arrays: tables, their columns, encoding and streaming."""
