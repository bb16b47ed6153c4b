"""Methods, the stages that they search, and the problem that they are given."""
