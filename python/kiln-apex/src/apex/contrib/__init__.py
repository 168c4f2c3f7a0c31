"""Apex's contributed modules. Import the one that you need."""
