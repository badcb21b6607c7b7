"""The built-in placement against the kubelet's rule: splits, refusals, plans and their times."""
