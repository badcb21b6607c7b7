# Collects every node's history in your PostgreSQL. Use it beside record or enforce: docs/fleet.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - collector.yaml
