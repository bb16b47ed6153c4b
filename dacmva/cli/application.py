"""The application that each file of commands adds to."""

from cyclopts import App, Parameter

app = App(
    name="dacmva",
    help="Survival prediction for cohorts in which one modality is missing for most patients.\n\n"
    "Try it on simulated data: dacmva run --mp 90",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
