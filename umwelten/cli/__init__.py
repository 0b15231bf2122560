"""The `umwelten` command. Each file is a group of commands, imported only when one of them is called."""
