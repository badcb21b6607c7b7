# Pods written for Katalyst.

# 4 CPUs and 8 GiB on one NUMA node, which no training worker may join.
apiVersion: v1
kind: Pod
metadata:
  namespace: training
  name: parameter-server
  labels:
    role: parameter-server
  annotations:
    katalyst.kubewharf.io/qos_level: dedicated_cores
    katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true"}'
    katalyst.kubewharf.io/microtopology_antiaffinity: |
      {"required": [{"matchLabels": {"role": "worker"}, "zone": "numa"}]}
spec:
  containers:
    - name: server
      image: registry.example.com/training/server:2.3
      resources:
        limits:
          cpu: 4
          memory: 8Gi
---
# Runs on CPUs that others leave idle.
apiVersion: v1
kind: Pod
metadata:
  namespace: training
  name: preprocess
  annotations:
    katalyst.kubewharf.io/qos_level: reclaimed_cores
spec:
  containers:
    - name: preprocess
      image: registry.example.com/training/preprocess:2.3
      resources:
        limits:
          resource.katalyst.kubewharf.io/reclaimed_millicpu: 2k
          resource.katalyst.kubewharf.io/reclaimed_memory: 2Gi
