"""Tuning the places' attention from the outcomes of deliveries."""
