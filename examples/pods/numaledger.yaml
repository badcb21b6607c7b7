# numaledger's own annotations, and a plain request.

# One set of 4 CPUs in complete cores: 2 for the engine alone, and 2 for the other containers.
apiVersion: v1
kind: Pod
metadata:
  namespace: trading
  name: matcher
  labels:
    app: matcher
  annotations:
    numaledger/numa: single
    numaledger/cores: whole
    numaledger/movable: "false"
    numaledger/anti-affinity: '[{"match_labels": {"app": "matcher"}, "zone": "socket"}]'
spec:
  resources:
    limits:
      cpu: 4
      memory: 4Gi
    requests:
      cpu: 4
      memory: 4Gi
  containers:
    - name: engine
      image: registry.example.com/trading/engine:9.0
      resources:
        limits:
          cpu: 2
          memory: 2Gi
    - name: gateway
      image: registry.example.com/trading/gateway:9.0
    - name: journal
      image: registry.example.com/trading/journal:9.0
---
# A request needs no Kubernetes around it.
pod:
  namespace: trading
  name: prices
cpus: 2
memory: 1Gi
numa: single
affinity:
  - match_labels:
      app: matcher
    required: false
