"""Scoring bundles through the detector that cabinets run."""
