# Pins containers through NRI. The kubelet's CPU manager policy must be `none`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../record
  - account.yaml
patches:
  - path: agent.yaml
