"""The store: everything that was said and done, on SQLite or PostgreSQL.

Each function here takes an open transaction. One that changes a Task locks its session first, so what
it reads stays true until it commits.
"""
