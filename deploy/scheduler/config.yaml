apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceNamespace: numaledger
  resourceName: numaledger-scheduler
profiles:
  - schedulerName: numaledger
extenders:
  - urlPrefix: http://127.0.0.1:8641
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 2  # A point of the extender's ten is then worth 20 of a built-in plugin's hundred.
    nodeCacheCapable: true
    httpTimeout: 10s
    ignorable: true  # Its outage stops no scheduling. vetoes.yaml makes its refusals hold.
