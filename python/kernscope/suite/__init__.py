"""The eight training workloads of the TBD benchmark, and sweeps over them: `python -m kernscope.suite --help`."""
