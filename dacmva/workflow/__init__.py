"""The pieces from which a study is run: its problems, their stages and their assessment."""
