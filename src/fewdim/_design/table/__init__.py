"""The table of a study's runs."""
