"""Run the label-scarcity benchmark. Takes the options of `dacmva scarcity`."""

from dacmva.cli import main

if __name__ == "__main__":
    main("scarcity")
