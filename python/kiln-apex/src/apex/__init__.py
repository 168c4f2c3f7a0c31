"""Apex on kiln."""
