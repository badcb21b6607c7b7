# Plain Kubernetes Pods, with no annotations.

# Guaranteed: postgres gets 4 CPUs of its own, and its exporter stays on the shared pool.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: db
  labels:
    app: db
spec:
  initContainers:
    - name: exporter
      image: quay.io/prometheuscommunity/postgres-exporter:v0.17.1
      restartPolicy: Always
      resources:
        limits:
          cpu: 250m
          memory: 128Mi
  containers:
    - name: postgres
      image: postgres:17
      resources:
        limits:
          cpu: 4
          memory: 8Gi
---
# Burstable: runs on the shared pool.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: web
  labels:
    app: web
spec:
  containers:
    - name: nginx
      image: nginx:1.27
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
        limits:
          cpu: 2
          memory: 1Gi
