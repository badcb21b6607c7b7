apiVersion: v1
kind: Namespace
metadata:
  name: numaledger
  labels:
    pod-security.kubernetes.io/enforce: privileged  # For the host paths.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: numaledger
  namespace: numaledger
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-record
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # The report is owned by its Node, and goes with it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, create, update]
  # Signing in to the REST API.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: numaledger-record
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: numaledger-record}
subjects:
  - {kind: ServiceAccount, name: numaledger, namespace: numaledger}
