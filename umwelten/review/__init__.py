"""`umwelten review`: taking stock of a Python repository, from its files alone."""
