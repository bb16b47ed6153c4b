"""Promote, then score on test. Takes the options of `dacmva evaluate`."""

from dacmva.cli import main

if __name__ == "__main__":
    main("evaluate")
