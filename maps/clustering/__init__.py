"""KFLANN, R-KFLANN and the Q-table. There is no robot in here."""
