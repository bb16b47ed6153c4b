"""Run every stage. Takes the options of `dacmva run`."""

from dacmva.cli import main

if __name__ == "__main__":
    main("run")
