"""`python -m umwelten` is the `umwelten` command."""

from umwelten.cli.main import main

main()
