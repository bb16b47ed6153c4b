"""The default method: every input teaches the others, and a search refines the scarce one."""
