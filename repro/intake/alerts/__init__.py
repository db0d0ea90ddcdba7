"""Read the alerts and tables of benchmarks."""
