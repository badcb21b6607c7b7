apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-enforce
rules:
  # Advertising idle CPUs to best-effort pods, and withdrawing them.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-enforce
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numaledger-enforce}
subjects:
  - {kind: ServiceAccount, name: numaledger, namespace: numaledger}
