apiVersion: v1
kind: ServiceAccount
metadata:
  name: numaledger-fleet
  namespace: numaledger
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: numaledger-fleet
  namespace: numaledger
rules:
  # Each node's server: its address, and its certificate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: numaledger-fleet
  namespace: numaledger
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: numaledger-fleet}
subjects:
  - {kind: ServiceAccount, name: numaledger-fleet, namespace: numaledger}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numaledger-auditor}
subjects:
  - {kind: ServiceAccount, name: numaledger-fleet, namespace: numaledger}
