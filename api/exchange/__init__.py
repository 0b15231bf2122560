"""Mycel's server: the OpenAI routes for buyers, those for Suppliers, and its Shell."""
