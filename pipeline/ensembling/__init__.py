"""Ensembles: joining finished runs into one."""
