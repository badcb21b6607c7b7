# The REST API's three roles. Bind them to callers with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-viewer
rules:
  - {apiGroups: [numaledger], resources: [ledgers], verbs: [view]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-auditor
rules:
  - {apiGroups: [numaledger], resources: [ledgers], verbs: [audit]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: numaledger-operator
rules:
  - {apiGroups: [numaledger], resources: [ledgers], verbs: [operate]}
