# Records the kubelet's decisions, and changes nothing on the node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - roles.yaml
