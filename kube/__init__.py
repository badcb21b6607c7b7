"""All that talks to a cluster: the node agent, NRI, the topology report and sign-in."""
