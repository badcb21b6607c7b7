"""An event-sourced CPU and NUMA allocation store for Kubernetes nodes."""
