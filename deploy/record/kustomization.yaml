# Records the kubelet's decisions, and changes nothing on the node. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - own-node.yaml
  - roles.yaml
  - daemonset.yaml
