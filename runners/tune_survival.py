"""Search the survival stage. Takes the options of `dacmva tune`."""

from dacmva.cli import main

if __name__ == "__main__":
    main("tune", "survival")
