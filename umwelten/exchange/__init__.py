"""Mycel, the Exchange: it buys model capacity from Suppliers, meters it, and keeps the books."""
