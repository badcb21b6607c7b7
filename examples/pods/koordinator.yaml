# Pods written for Koordinator.

# Two complete cores on one NUMA node, lent to best-effort work while idle.
apiVersion: v1
kind: Pod
metadata:
  namespace: search
  name: ranker
  labels:
    koordinator.sh/qosClass: LSR
  annotations:
    scheduling.koordinator.sh/resource-spec: '{"requiredCPUBindPolicy": "FullPCPUs"}'
    scheduling.koordinator.sh/numa-topology-spec: '{"numaTopologyPolicy": "SingleNUMANode"}'
spec:
  priorityClassName: koord-prod
  containers:
    - name: ranker
      image: registry.example.com/search/ranker:5.1
      resources:
        limits:
          cpu: 4
          memory: 4Gi
---
# Best effort: runs on the reclaim pool.
apiVersion: v1
kind: Pod
metadata:
  namespace: search
  name: reindex
  labels:
    koordinator.sh/qosClass: BE
spec:
  priorityClassName: koord-batch
  containers:
    - name: reindex
      image: registry.example.com/search/reindex:5.1
      resources:
        limits:
          kubernetes.io/batch-cpu: 1500
          kubernetes.io/batch-memory: 2Gi
