# The way back from enforcing: gives every container all CPUs again, and then only records.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../enforce
patches:
  - path: unpin.yaml
